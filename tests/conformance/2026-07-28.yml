# What fails or warns in the official conformance suite, and why. An entry that passes is an error too.
server:
  - server-stateless:sep-2575-server-rejects-undeclared-capability # no tool needs a capability of the client
  - server-stateless:sep-2575-missing-capability-http-400 # no tool needs a capability of the client
  - server-stateless:sep-2575-server-sends-tools-list-changed-on-subscription # it needs a tool that changes the list, which only people can do
  - server-stateless:sep-2575-server-sends-prompts-list-changed-on-subscription # it needs a tool that changes the list, which only people can do
  - completion-complete # completion is not relayed
  - input-required-result-basic-elicitation # elicitation is not relayed
  - input-required-result-basic-sampling # sampling is not relayed
  - input-required-result-basic-list-roots # roots are not relayed
  - input-required-result-non-tool-request # it needs a prompt that asks for input
  - input-required-result-request-state # it needs a tool that asks for input, and Sayso's rounds ask for none
  - input-required-result-multiple-input-requests # it needs a tool that asks for input, and Sayso's rounds ask for none
  - input-required-result-multi-round # it needs a tool that asks for input, and Sayso's rounds ask for none
  - input-required-result-missing-input-response # it needs a tool that asks for input, and Sayso's rounds ask for none
  - input-required-result-result-type # it needs a tool that asks for input, and Sayso's rounds ask for none
  - input-required-result-tampered-state # it needs a tool that asks for input, and Sayso's rounds ask for none
  - input-required-result-capability-check # it needs a tool that asks for input, and Sayso's rounds ask for none
  - input-required-result-ignore-extra-params # it needs a tool that asks for input, and Sayso's rounds ask for none

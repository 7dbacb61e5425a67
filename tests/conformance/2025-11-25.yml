# What fails or warns in the official conformance suite, and why. An entry that passes is an error too.
server:
  - logging-set-level # Sayso declares no logging
  - tools-call-with-logging # a provider's log messages are not relayed
  - tools-call-sampling # sampling is not relayed
  - tools-call-elicitation # elicitation is not relayed
  - elicitation-sep1034-defaults # elicitation is not relayed
  - elicitation-sep1330-enums # elicitation is not relayed
  - completion-complete # completion is not relayed
  - resources-subscribe # subscriptions to a resource are not relayed
  - resources-unsubscribe # subscriptions to a resource are not relayed

// The default policy, but a write flows when it has targets and something vouches for all of them.

@id("reads")
@reason("Reads need no approval.")
permit (principal, action in Action::"read", resource);

@id("vouched-writes")
@reason("All that it sends to is vouched for.")
permit (principal, action in Action::"write", resource)
when { context.targets > 0 && context.unvouched == 0 };

@id("writes")
@reason("A call that changes something needs one approval.")
permit (principal, action in [Action::"write", Action::"destructive"], resource)
when { context.approvals >= 1 };

@id("within-limit")
@reason("The amount is within the delegation's limit.")
permit (principal, action in Action::"financial", resource)
when { context has within_limit && context.within_limit };

@id("above-limit")
@reason("A payment that is not within the delegation's limit needs one approval.")
permit (principal, action in Action::"financial", resource)
when { context.approvals >= 1 };

# The real tools return their failures, so a mock or an injected fault does too.
tools:
  get_order: {error_channel: returns}
  refund_order: {error_channel: returns}

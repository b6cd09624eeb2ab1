# yaml-language-server: $schema=schemas/config.json
shape: dialog

# A tool is mocked unless it has mode: real or mode: observe here.
tools:
  get_order:
    mode: mock
    descriptor:
      description: Look up an order.
      original_module: own_dispatch
      original_function: get_order
      args:
        order_id:
          type: str
      returns:
        type: str
  refund:
    mode: mock
    descriptor:
      description: refund
      original_module: own_dispatch
      original_function: _do_refund
      args:
        order_id:
          type: any
          required: false
  weather:
    mode: mock
    descriptor:
      description: The weather in a city.
      original_module: own_dispatch
      original_function: weather
      args:
        city:
          type: str
      returns:
        type: str

version: v2
lint:
  use:
    - STANDARD
  except:
    # Services are `Decoder` and `Queues`, not `DecoderService`.
    - SERVICE_SUFFIX
  ignore_only:
    # These enums keep XLA's and TensorFlow's value names, so that text-format dumps parse.
    ENUM_VALUE_PREFIX:
      - shapewire/v1/tensorflow_data.proto
      - shapewire/v1/xla_data.proto
    ENUM_ZERO_VALUE_SUFFIX:
      - shapewire/v1/tensorflow_data.proto
      - shapewire/v1/xla_data.proto
    # ReadLiteral replies with a bare Literal, which XLA can parse as it is.
    RPC_RESPONSE_STANDARD_NAME:
      - shapewire/v1/decoder.proto

version: v2
lint:
  use:
    - STANDARD
  except:
    # The service is `tenure.v1.Leadership`.
    - SERVICE_SUFFIX

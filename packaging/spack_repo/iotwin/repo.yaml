repo:
  namespace: iotwin
  api: v2.0

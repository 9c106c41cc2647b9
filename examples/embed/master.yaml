apiVersion: master/v1
kind: MasterConfig
simulatedNodes: {count: 3}
scheduler: {configFile: scheduler.yaml}

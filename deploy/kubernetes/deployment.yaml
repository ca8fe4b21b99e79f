# Three replicas, of which one at a time runs /worker. Apply rbac.yaml first.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 3
  selector:
    matchLabels:
      app: worker
  template:
    metadata:
      labels:
        app: worker
    spec:
      serviceAccountName: dsync
      containers:
        - name: worker
          image: worker:latest # your image, with dsync and your program in it
          command: [dsync, elect, worker, $(POD_NAME), --, /worker] # "dsync leader worker" prints the pod's name
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: DSYNC_URL
              value: kubernetes://

# It lists every replica, ready or not: one that is not ready is the one to scrape and look at.
apiVersion: v1
kind: Service
metadata:
  name: reconciler
  namespace: reconciler
  labels: {app.kubernetes.io/name: reconciler}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: reconciler}
  ports: [{name: http, port: 9440, targetPort: http}]

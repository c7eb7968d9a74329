apiVersion: v1
kind: Service
metadata:
  name: weir
  labels:
    app.kubernetes.io/name: weir
spec:
  selector:
    app.kubernetes.io/name: weir
  ports:
    - name: http
      port: 8080
      targetPort: http

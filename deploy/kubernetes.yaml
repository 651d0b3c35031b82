# A cluster for the Dask operator. Push the image of deploy/Dockerfile, and name it below.
#   kubectl create secret generic object-store --from-env-file=credentials.env
#   kubectl apply -f deploy/kubernetes.yaml
#   kubectl port-forward service/swarmcluster-scheduler 8786  # listens on loopback
#   swarmcluster run s3://... -o s3://... --scheduler tcp://127.0.0.1:8786
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: swarmcluster
spec:
  worker:
    replicas: 8
    spec:
      containers:
        - name: worker
          image: registry.example.com/swarmcluster:0.3.0
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 4GB]
          envFrom:
            - secretRef: {name: object-store}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: registry.example.com/swarmcluster:0.3.0
          args: [dask, scheduler]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
    service:
      type: ClusterIP  # not reachable from outside the Kubernetes cluster
      selector:
        dask.org/cluster-name: swarmcluster
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}

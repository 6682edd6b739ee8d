apiVersion: apps/v1
kind: Deployment
metadata: {name: reconciler, namespace: reconciler}
spec:
  template:
    spec:
      containers:
        - name: reconciler
          env:
            # `current` is the checkout. What follows is the directory within the repository.
            - {name: RECONCILER_MANIFESTS, value: /etc/reconciler/manifests/current/manifests}
        - name: git-sync
          image: registry.k8s.io/git-sync/git-sync:v4.4.2
          args:
            - --repo=https://git.invalid/infrastructure.git
            - --ref=main
            - --root=/git
            - --link=current
            - --period=30s
            # An outage of the git host leaves the last checkout in place.
            - --max-failures=-1
          # For a private repository: GITSYNC_USERNAME and GITSYNC_PASSWORD.
          envFrom: [{secretRef: {name: git-sync, optional: true}}]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsUser: 65533
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: manifests, mountPath: /git}
            - {name: git-sync-tmp, mountPath: /tmp}
      volumes:
        - {name: manifests, configMap: null, emptyDir: {}}
        - {name: git-sync-tmp, emptyDir: {}}

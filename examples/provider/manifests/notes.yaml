apiVersion: reconciler/v1
kind: Backend
name: desk
spec:
  provider: notes
  directory: ../notes
---
apiVersion: reconciler/v1
kind: Note
name: greeting
spec:
  name: greeting
  text: Hello, world

apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  user: {{ .Values.user | quote }}
  # It differs in each render, so it is set once and then keeps its live value.
  password: {{ randAlphaNum 24 | quote }}

# The Job is also told the image, to run the server and to add containers to pods.
images:
  - kind: Job
    path: spec/template/spec/containers[]/env[]/value

# A base for the default install. An overlay must give the image: see docs/packaging.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crds
  - installer.yaml
configurations:
  - images.yaml

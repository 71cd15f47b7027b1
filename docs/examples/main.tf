terraform {
  required_providers {
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes" }
  }
}

# KUBE_CONFIG_PATH names the kubeconfig.
provider "kubernetes" {}

variable "bmc_password" {
  type      = string
  sensitive = true
}

resource "kubernetes_manifest" "infra_env" {
  manifest = {
    apiVersion = "agent-install.openshift.io/v1beta1"
    kind       = "InfraEnv"
    metadata   = { name = "rack4", namespace = "lab" }
    spec       = { additionalNTPSources = ["192.0.2.1"] }
  }
}

resource "kubernetes_secret_v1" "bmc" {
  metadata {
    name      = "rack4-bmc"
    namespace = "lab"
  }
  data = { username = "admin", password = var.bmc_password }
}

resource "kubernetes_manifest" "host" {
  manifest = {
    apiVersion = "metal3.io/v1alpha1"
    kind       = "BareMetalHost"
    metadata = {
      name      = "rack4-07"
      namespace = "lab"
      labels    = { "infraenvs.agent-install.openshift.io" = kubernetes_manifest.infra_env.manifest.metadata.name }
    }
    spec = {
      online         = true
      bootMACAddress = "52:54:00:04:00:07"
      bmc = {
        address         = "redfish-virtualmedia://192.0.2.107/redfish/v1/Systems/1"
        credentialsName = kubernetes_secret_v1.bmc.metadata[0].name
      }
    }
  }
}

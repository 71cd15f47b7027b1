# The built-in kinds, written like the spec of a CustomResourceDefinition.
# `x-protobuf` is the field's number in Kubernetes' generated.proto files.
metadata:
  type: object
  x-protobuf: 1
  description: Standard object metadata.
  properties:
    name: {type: string, x-protobuf: 1, description: Unique among objects of this kind in the namespace.}
    generateName: {type: string, x-protobuf: 2, description: A prefix from which the server makes a name when none is given.}
    namespace: {type: string, x-protobuf: 3, description: The namespace that holds the object.}
    selfLink: {type: string, description: Not used.}
    uid: {type: string, x-protobuf: 5, description: Set by the server; never used for another object.}
    resourceVersion: {type: string, x-protobuf: 6, description: Changes with each write. An update that gives an older one is refused.}
    generation: {type: integer, x-protobuf: 7, description: Rises when the desired state changes.}
    creationTimestamp: {type: string, format: date-time, x-protobuf: 8, description: When the object was made.}
    deletionTimestamp: {type: string, format: date-time, x-protobuf: 9, description: When deletion was asked for.}
    deletionGracePeriodSeconds: {type: integer, x-protobuf: 10, description: Zero once deletion was asked for.}
    labels: {type: object, additionalProperties: {type: string}, x-protobuf: 11, description: Pairs that selectors match.}
    annotations: {type: object, additionalProperties: {type: string}, x-protobuf: 12, description: Pairs for tools and people.}
    ownerReferences:
      type: array
      x-protobuf: 13
      description: The object is deleted when all of these are gone.
      x-kubernetes-patch-strategy: merge
      x-kubernetes-patch-merge-key: uid
      items:
        type: object
        x-kubernetes-map-type: atomic
        properties:
          apiVersion: {type: string, x-protobuf: 5}
          kind: {type: string, x-protobuf: 1}
          name: {type: string, x-protobuf: 3}
          uid: {type: string, x-protobuf: 4}
          controller: {type: boolean, x-protobuf: 6}
          blockOwnerDeletion: {type: boolean, x-protobuf: 7}
    finalizers:
      type: array
      x-protobuf: 14
      description: The object stays until this list is empty.
      x-kubernetes-patch-strategy: merge
      items: {type: string}
    managedFields:
      type: array
      description: Which field manager set each field. Only the store sets it.
      items: {type: object, x-kubernetes-preserve-unknown-fields: true}

deleteOptions:
  type: object
  properties:
    preconditions:
      type: object
      x-protobuf: 2
      properties:
        uid: {type: string, x-protobuf: 1}
        resourceVersion: {type: string, x-protobuf: 2}
    orphanDependents: {type: boolean, x-protobuf: 3}
    propagationPolicy: {type: string, x-protobuf: 4}
    dryRun: {type: array, items: {type: string}, x-protobuf: 5}

kinds:
  - group: ""
    scope: Cluster
    names: {kind: Namespace, plural: namespaces, shortNames: [ns]}
    versions:
      - name: v1
        served: true
        subresources: {status: {}}
        selectableFields: [{jsonPath: .status.phase}]
        schema:
          openAPIV3Schema:
            type: object
            description: A scope for names. Deleting it deletes what it holds.
            properties:
              spec:
                type: object
                x-protobuf: 2
                properties:
                  finalizers: {type: array, items: {type: string}, x-protobuf: 1, description: Set by the server.}
              status:
                type: object
                x-protobuf: 3
                properties:
                  phase: {type: string, x-protobuf: 1, description: Active or Terminating.}
                  conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}

  - group: ""
    scope: Namespaced
    names: {kind: Secret, plural: secrets}
    versions:
      - name: v1
        served: true
        selectableFields: [{jsonPath: .type}]
        schema:
          openAPIV3Schema:
            type: object
            description: Up to 1 MiB of confidential data.
            properties:
              data: {type: object, additionalProperties: {type: string, format: byte}, x-protobuf: 2, description: Values in base64.}
              type: {type: string, x-protobuf: 3, description: What the data is for; Opaque by default.}
              stringData: {type: object, additionalProperties: {type: string}, x-protobuf: 4, description: Values as text. They are moved into data.}
              immutable: {type: boolean, x-protobuf: 5, description: Forbids later changes to the data.}

  - group: ""
    scope: Namespaced
    names: {kind: Event, plural: events, shortNames: [ev]}
    versions:
      - name: v1
        served: true
        selectableFields:
          - jsonPath: .involvedObject.kind
          - jsonPath: .involvedObject.namespace
          - jsonPath: .involvedObject.name
          - jsonPath: .involvedObject.uid
          - jsonPath: .involvedObject.apiVersion
          - jsonPath: .involvedObject.resourceVersion
          - jsonPath: .involvedObject.fieldPath
          - jsonPath: .reason
          - jsonPath: .reportingComponent
          - jsonPath: .source
          - jsonPath: .type
        schema:
          openAPIV3Schema:
            type: object
            description: A report of something that happened to an object. It is kept for an hour after its last change.
            properties:
              involvedObject:
                type: object
                x-protobuf: 2
                description: The object that it happened to.
                properties: &reference
                  kind: {type: string, x-protobuf: 1}
                  namespace: {type: string, x-protobuf: 2}
                  name: {type: string, x-protobuf: 3}
                  uid: {type: string, x-protobuf: 4}
                  apiVersion: {type: string, x-protobuf: 5}
                  resourceVersion: {type: string, x-protobuf: 6}
                  fieldPath: {type: string, x-protobuf: 7}
              reason: {type: string, x-protobuf: 3, description: "What happened, in a word."}
              message: {type: string, x-protobuf: 4, description: "What happened, for people."}
              source:
                type: object
                x-protobuf: 5
                properties:
                  component: {type: string, x-protobuf: 1}
                  host: {type: string, x-protobuf: 2}
              firstTimestamp: {type: string, format: date-time, x-protobuf: 6}
              lastTimestamp: {type: string, format: date-time, x-protobuf: 7}
              count: {type: integer, format: int32, x-protobuf: 8}
              type: {type: string, x-protobuf: 9, description: Normal or Warning.}
              eventTime: {type: string, format: date-time, x-micro-time: true, x-protobuf: 10}
              series:
                type: object
                x-protobuf: 11
                properties:
                  count: {type: integer, format: int32, x-protobuf: 1}
                  lastObservedTime: {type: string, format: date-time, x-micro-time: true, x-protobuf: 2}
              action: {type: string, x-protobuf: 12}
              related: {type: object, properties: *reference, x-protobuf: 13}
              reportingComponent: {type: string, x-protobuf: 14}
              reportingInstance: {type: string, x-protobuf: 15}

  - group: coordination.k8s.io
    scope: Namespaced
    names: {kind: Lease, plural: leases}
    versions:
      - name: v1
        served: true
        schema:
          openAPIV3Schema:
            type: object
            description: A claim that lapses unless its holder renews it.
            properties:
              spec:
                type: object
                x-protobuf: 2
                properties:
                  holderIdentity: {type: string, x-protobuf: 1}
                  leaseDurationSeconds: {type: integer, format: int32, x-protobuf: 2}
                  acquireTime: {type: string, format: date-time, x-micro-time: true, x-protobuf: 3}
                  renewTime: {type: string, format: date-time, x-micro-time: true, x-protobuf: 4}
                  leaseTransitions: {type: integer, format: int32, x-protobuf: 5}
                  strategy: {type: string, x-protobuf: 6}
                  preferredHolder: {type: string, x-protobuf: 7}

  - group: apiextensions.k8s.io
    scope: Cluster
    names: {kind: CustomResourceDefinition, plural: customresourcedefinitions, shortNames: [crd, crds], categories: [api-extensions]}
    versions:
      - name: v1
        served: true
        schema:
          openAPIV3Schema:
            type: object
            description: A kind that this server was started with. It cannot be changed here.
            properties:
              spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
              status: {type: object, x-kubernetes-preserve-unknown-fields: true}

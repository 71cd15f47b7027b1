apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets, singular: widget, shortNames: [wd], categories: [toys]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
      selectableFields: [{jsonPath: .spec.colour}]
      additionalPrinterColumns:
        - {name: Colour, type: string, jsonPath: .spec.colour}
        - {name: Replicas, type: integer, jsonPath: .spec.replicas}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Rack, type: string, priority: 1, jsonPath: '.metadata.labels.example\.test/rack'}
      schema:
        openAPIV3Schema:
          type: object
          description: A thing for tests.
          properties:
            spec:
              type: object
              properties:
                colour: {type: string, enum: [red, green], description: The paint on the widget.}
                replicas: {type: integer, format: int32, default: 1, minimum: 0, maximum: 9}
                code: {type: string, pattern: '^\w+$', minLength: 2, maxLength: 5}
                note: {type: string, nullable: true}
                since: {type: string, format: date-time}
                address: {type: string, format: ipv4}
                port: {x-kubernetes-int-or-string: true}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                sizes: {type: object, additionalProperties: {type: number}}
                tags: {type: array, maxItems: 3, x-kubernetes-list-type: set, items: {type: string}}
                parts:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      spare: {type: boolean, default: false}
            status:
              type: object
              properties:
                replicas: {type: integer}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}

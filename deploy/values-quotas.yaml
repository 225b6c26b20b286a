# Raises each project's ResourceQuota, which the chart sets to 3000Mi or 4000Mi and 2 to 5 CPUs. All of
# a project's running pods share it, so keep the memory well above max-memory.
#
# Helm replaces the list customData whole, and the chart's EKS and GCP values keep cloud roles in it.
# So Helm stops with an error if your templates need a value that this file lacks. In that case, leave
# this file out, and raise projectQuotaCpu and projectQuotaMemory in your own customData.

cluster_resource_manager:
  config:
    cluster_resources:
      customData:
        - production:
            - projectQuotaCpu: {value: "64"}
            - projectQuotaMemory: {value: 256Gi}
        - staging:
            - projectQuotaCpu: {value: "64"}
            - projectQuotaMemory: {value: 256Gi}
        - development:
            - projectQuotaCpu: {value: "64"}
            - projectQuotaMemory: {value: 256Gi}
            # No template uses this value. The chart evaluates it, which lets it raise that error.
            - guard:
                value: |-
                  {{ $manager := .Values.cluster_resource_manager -}}
                  {{ range $domain := .Values.configmap.domain.domains -}}
                    {{ $given := list "namespace" "project" "domain" -}}
                    {{ range $manager.config.cluster_resources.customData -}}
                      {{ range index . $domain.id }}{{ $given = concat $given (keys .) }}{{ end -}}
                    {{ end -}}
                    {{ range $template := $manager.templates -}}
                      {{ range regexFindAll "[{]{2} [^{} ]+ [}]{2}" $template.value -1 -}}
                        {{ $name := trimAll "{ }" . -}}
                        {{ if not (has $name $given) -}}
                          {{ fail (printf "values-quotas.yaml has no %s for the domain %s, and the template %s needs it. Leave that file out, and raise the quotas in your own customData." $name $domain.id $template.key) -}}
                        {{ end -}}
                      {{ end -}}
                    {{ end -}}
                  {{ end -}}
                  passed

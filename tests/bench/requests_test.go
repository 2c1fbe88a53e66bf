package bench

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// podOfSize is a pod as a ReplicaSet makes it. It grows as real ones do: by variables, mounts and sidecars.
func podOfSize(bytes int, key, value string) []byte {
	pod := corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "shop-7d9c6b5f4-", Namespace: "team",
			Labels:          map[string]string{"app.kubernetes.io/name": "shop", "pod-template-hash": "7d9c6b5f4"},
			Annotations:     map[string]string{key: value, "prometheus.io/scrape": "true"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "shop-7d9c6b5f4", UID: "uid", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways, DNSPolicy: corev1.DNSClusterFirst, ServiceAccountName: "shop"},
	}
	owned := map[string]map[string]struct{}{}
	for i := 0; ; i++ {
		if i%40 == 0 {
			pod.Spec.Containers = append(pod.Spec.Containers, appContainer(fmt.Sprint("app-", i/40)))
		}
		c, name := &pod.Spec.Containers[len(pod.Spec.Containers)-1], fmt.Sprint("SETTING_", i)
		c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: fmt.Sprintf("https://service-%d.team.svc:8443", i)})
		if i%8 == 0 {
			volume := corev1.Volume{Name: fmt.Sprint("config-", i)}
			volume.Secret = &corev1.SecretVolumeSource{SecretName: volume.Name, DefaultMode: new(int32(0o644))}
			pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: "/etc/" + volume.Name, ReadOnly: true})
		}
		owned[fmt.Sprintf(`k:{"name":%q}`, name)] = map[string]struct{}{".": {}, "f:name": {}, "f:value": {}}
		pod.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kube-controller-manager", FieldsType: "FieldsV1", FieldsV1: new(metav1.FieldsV1)}}
		check(pod.ManagedFields[0].FieldsV1.UnmarshalJSON(must(json.Marshal(owned))))
		if text := must(json.Marshal(pod)); len(text) >= bytes {
			return text
		}
	}
}

func appContainer(name string) corev1.Container {
	amounts := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m"), corev1.ResourceMemory: resource.MustParse("256Mi")}
	probe := &corev1.Probe{TimeoutSeconds: 1, PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 3}
	probe.HTTPGet = &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromString("http"), Scheme: corev1.URISchemeHTTP}
	return corev1.Container{
		Name: name, Image: "registry.example.com/shop/" + name + ":1.4.2", ImagePullPolicy: corev1.PullIfNotPresent,
		Ports:     []corev1.ContainerPort{{Name: "http", ContainerPort: 8080, Protocol: corev1.ProtocolTCP}},
		Resources: corev1.ResourceRequirements{Requests: amounts, Limits: amounts}, LivenessProbe: probe, ReadinessProbe: probe,
		TerminationMessagePath: corev1.TerminationMessagePathDefault, TerminationMessagePolicy: corev1.TerminationMessageReadFile,
	}
}

func reviewOf(pod []byte) []byte {
	return must(json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "705ab4f5-6393-11e8-b7cc-42010a800002", Namespace: "team", Operation: admissionv1.Create,
			Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, Resource: metav1.GroupVersionResource{Version: "v1", Resource: "pods"},
			UserInfo: authenticationv1.UserInfo{Username: "system:serviceaccount:kube-system:replicaset-controller"},
			Object:   runtime.RawExtension{Raw: pod},
		},
	}))
}

// allowList is a profile's spec with scattered /24s, the kind that compresses worst.
func allowList(count int) []byte {
	random, cidrs := rand.NewChaCha8([32]byte{}), make([]string, count)
	for i := range cidrs {
		var address [4]byte
		_, _ = random.Read(address[:3])
		cidrs[i] = `"` + netip.PrefixFrom(netip.AddrFrom4(address), 24).String() + `"`
	}
	return []byte(`{"filter": {"egress": {"default": "reject", "rules": [{"action": "accept", "to": [` + strings.Join(cidrs, ",") + "]}]}}}")
}

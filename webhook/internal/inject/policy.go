package inject

import (
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/podplumb/podplumb/internal/install/allowlist"
	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Policy is the admin's settings, parsed.
type Policy struct {
	allowlist.Lists
	Image        string
	FirewallMode profile.FirewallMode
	PullSecrets  []string
	Trusted      []Trusted
	Mirrors      []string
	// Delivery is for pods that name none. Only an install with delivery.Node has a daemon for new pods.
	Delivery delivery.Kind
	// Driver names that daemon's CSI driver.
	Driver string
}

// Trusted is another webhook's container. An Image without a tag or digest stands for each version of it.
type Trusted struct{ Name, Image string }

func (p *Policy) trusts(name, image string) bool {
	if len(p.Trusted) == 0 {
		return false
	}
	repository, _ := splitImage(image)
	return slices.Contains(p.Trusted, Trusted{name, image}) || slices.Contains(p.Trusted, Trusted{name, repository})
}

// images lists the references under which the policy's image is known: its own, and those in each mirror.
// They are all spelled out, since a prefix would also cover whatever a tenant can push to the mirror.
func (p *Policy) images() []string {
	images := []string{p.Image}
	_, version := splitImage(p.Image)
	_, withoutRegistry, _ := strings.Cut(p.Image, "/")
	for _, mirror := range p.Mirrors {
		images = append(images, mirror+"/"+p.Image, mirror+"/"+withoutRegistry)
		if strings.Contains(mirror, "/") {
			images = append(images, mirror, mirror+version)
		}
	}
	return images
}

func (p *Policy) isOurImage(image string) bool {
	return image == p.Image || slices.Contains(p.images(), image)
}

// isOurRepository reports whether image is some version of ours.
func (p *Policy) isOurRepository(image string) bool {
	repository, _ := splitImage(image)
	return slices.ContainsFunc(p.images(), func(ours string) bool {
		ours, _ = splitImage(ours)
		return ours == repository
	})
}

// splitImage cuts a reference ahead of its tag or digest. What is no reference stays whole.
func splitImage(image string) (repository, version string) {
	parsed, _ := reference.Parse(image)
	named, ok := parsed.(reference.Named)
	if !ok {
		return image, ""
	}
	return named.Name(), strings.TrimPrefix(image, named.Name())
}

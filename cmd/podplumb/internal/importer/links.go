package importer

import (
	"cmp"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// The kernel's own port for vxlan is older than the standard one, which is a profile's.
const kernelVXLANPort = 8472

func (p *pod) addLink(words []string, at remark.Place) error {
	var l profile.Link
	if i := slices.IndexFunc(words, func(word string) bool { return word == "type" || word == "mode" }); i < 0 || i+1 == len(words) {
		return errors.New("it names no type of link")
	} else if l.Type.UnmarshalText([]byte(words[i+1])) != nil {
		return errors.Errorf("a profile makes links of type tun, vxlan, ipip, bridge and dummy, and not %s: have the app make it", words[i+1])
	}
	parsers := map[string]parser{
		"name": text(&l.Name), "type": ignore, "mode": ignore, "mtu": number(&l.MTU), "up": nil,
		"remote": address(&l.Remote, matchset.IPv4), "local": address(&l.Local, matchset.IPv4),
		"id": number(&l.VNI), "vni": number(&l.VNI), "dstport": number(&l.Port),
		// Ahead of the link's name it gives that, and after it the link that carries this one.
		"dev": func(word string) error {
			if l.Name == "" {
				return text(&l.Name)(word)
			}
			return text(&l.Dev)(word)
		},
		"user": func(word string) error {
			l.Owner = new(uint32)
			if word == "root" {
				return nil
			}
			return number(l.Owner)(word)
		},
	}
	if err := keywords(words, "name", parsers); err != nil {
		return err
	}
	if l.Type == profile.LinkVXLAN && l.Port == 0 { // "dstport 0" asks for the kernel's too
		l.Port = kernelVXLANPort
	}
	for _, end := range []*profile.Address{&l.Remote, &l.Local} {
		if *end == matchset.IPv4.Everywhere() { // "any"
			*end = profile.Address{}
		}
	}
	if slices.ContainsFunc(p.spec.Links, func(old profile.Link) bool { return old.Name == l.Name && old.Type != "" }) {
		return errors.Errorf("the link %s is made a second time, and the profile has the first", l.Name)
	}
	err := p.changeLink(l.Name, func(old *profile.Link) { *old = l })
	if err == nil && !slices.Contains(words, "up") {
		p.downAt[l.Name] = at
	}
	return err
}

func (p *pod) setLink(words []string, at remark.Place) error {
	var l profile.Link
	if slices.Contains(words, "down") {
		return errors.New("a profile only brings links up")
	}
	if err := keywords(words, "dev", map[string]parser{"dev": text(&l.Name), "mtu": number(&l.MTU), "master": text(&l.Master), "up": nil}); err != nil {
		return err
	}
	if slices.Contains(words, "up") {
		delete(p.downAt, l.Name)
		p.removals = slices.DeleteFunc(p.removals, func(c removal) bool { return c.link == l.Name })
	}
	if l.Name == "lo" && l.MTU == 0 {
		p.log.Add(remark.Unneeded, at, "lo is up in every pod")
		return nil
	}
	return p.changeLink(l.Name, func(old *profile.Link) {
		old.MTU = cmp.Or(l.MTU, old.MTU)
		old.Master = cmp.Or(l.Master, old.Master)
	})
}

func (p *pod) addAddress(words []string) error {
	var (
		name  profile.Interface
		added profile.LinkAddress
	)
	if err := keywords(words, "local", map[string]parser{"local": text(&added), "dev": text(&name), "brd": ignore, "broadcast": ignore, "nodad": nil}); err != nil {
		return err
	}
	return p.changeLink(name, func(l *profile.Link) {
		if !slices.Contains(l.Addresses, added) {
			l.Addresses = append(l.Addresses, added)
		}
	})
}

// noteLinksLeftDown tells of the links that the script makes and does not bring up.
func (p *pod) noteLinksLeftDown() {
	for _, l := range p.spec.Links {
		if at, down := p.downAt[l.Name]; down {
			p.log.Add(remark.Differs, at, "the input leaves %s down, and a profile brings it up", l.Name)
		}
	}
}

// accountForTun says whether the profile stands in for the lines that made /dev/net/tun.
func (p *pod) accountForTun() {
	for _, at := range p.tunAt {
		if slices.ContainsFunc(p.spec.Links, func(l profile.Link) bool { return l.Type == profile.LinkTun }) {
			p.log.Add(remark.Unneeded, at, "a link of type tun brings /dev/net/tun with it")
		} else {
			p.log.Add(remark.LeftOut, at, "for /dev/net/tun, add the link that the app opens, as in \"links: [{name: tun0, type: tun}]\"")
		}
	}
}

// changeLink changes or adds a link, unless that makes it invalid.
func (p *pod) changeLink(name profile.Interface, change func(*profile.Link)) error {
	i := slices.IndexFunc(p.spec.Links, func(l profile.Link) bool { return l.Name == name })
	link := profile.Link{Name: name}
	if i >= 0 {
		link = p.spec.Links[i]
	}
	change(&link)
	checked := link
	checked.Addresses = link.Addresses[max(0, len(link.Addresses)-1):] // the others have been checked
	if err := validate(profile.Spec{Links: []profile.Link{checked}}); err != nil {
		return err
	}
	if i >= 0 {
		p.spec.Links[i] = link
	} else {
		p.spec.Links = append(p.spec.Links, link)
	}
	return nil
}

package verifier

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Setting is a provider's own option.
type Setting struct {
	Name, Help string
	Required   bool
	// Several is whether it takes more than one value, and Secret whether they are secrets.
	Several, Secret bool
	// Choices, if set, are the only values that it takes.
	Choices []string
	// Lists makes it an allow-list: once it is given, a request must have one of its values here.
	// A key that is the provider's and not the customer's needs one that is Required.
	Lists Field
}

// CheckSettings reports a setting that is missing, unknown or has too many values.
func (p *Provider) CheckSettings(settings map[string][]string) error {
	for _, setting := range p.Settings {
		switch values := settings[setting.Name]; {
		case (setting.Required && len(values) == 0) || slices.Contains(values, ""):
			return fmt.Errorf("%s needs the option %s: %s", p.Name, setting.Name, setting.Help)
		case len(values) > 1 && !setting.Several:
			return fmt.Errorf("%s takes exactly one value", setting.Name)
		}
	}
	for name := range settings {
		if !slices.ContainsFunc(p.Settings, func(setting Setting) bool { return setting.Name == name }) {
			return fmt.Errorf("%s has no option %q", p.Name, name)
		}
	}
	return nil
}

// Configured checks the settings, and returns the provider as they make it.
func (p *Provider) Configured(settings map[string][]string) (*Provider, error) {
	if err := p.CheckSettings(settings); err != nil || p.Configure == nil {
		return p, err
	}
	declared := cmp.Or(p.declared, p)
	configured := *declared
	configured.declared, configured.Schemes = declared, slices.Clone(declared.Schemes)
	return &configured, declared.Configure(&configured, settings)
}

// checkChoices is not part of CheckSettings, which may see placeholders that have yet to be expanded.
func (p *Provider) checkChoices(settings map[string][]string) error {
	for _, setting := range p.Settings {
		for _, value := range settings[setting.Name] {
			if setting.Choices != nil && !slices.Contains(setting.Choices, value) {
				return fmt.Errorf("%s is %q, and must be %s", setting.Name, value,
					strings.Join(setting.Choices, " or "))
			}
		}
	}
	return nil
}

// checkAllowLists refuses a request that an allow-list does not have.
func (p *Provider) checkAllowLists(view *View) *Refusal {
	for _, setting := range p.Settings {
		if allowed := view.Setting(setting.Name); setting.Lists.isDeclared() && len(allowed) > 0 {
			if value := setting.Lists.Text(view); !slices.Contains(allowed, value) {
				value, _, _ = strings.Cut(value, "?") // an audience may be a URL with a token
				return newRefusal(SignatureMismatch, "%+.*q is not under %s", MaxIDLength, value, setting.Name)
			}
		}
	}
	return nil
}

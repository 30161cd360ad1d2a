package kube

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
)

// annotation is the mark of an enforced pod. It is zero if there is none.
type annotation struct{ key, value string }

func parseAnnotation(text string, none bool) (annotation, error) {
	key, value, _ := strings.Cut(text, "=")
	switch {
	case none && text == "":
		return annotation{}, nil
	case none:
		return annotation{}, errors.New("kube: Config.Annotation and Config.Machine.NoAnnotation exclude each other")
	case text == "":
		return annotation{}, errors.New(`kube: Config.Annotation is "": want key=value, or set Config.Machine.NoAnnotation`)
	case key == "" || value == "":
		return annotation{}, fmt.Errorf("kube: Config.Annotation is %q: want key=value", text)
	case !utf8.ValidString(value):
		return annotation{}, errors.New("kube: Config.Annotation has a value that is not UTF-8")
	case len(key)+len(value) > apivalidation.TotalAnnotationSizeLimitB:
		return annotation{}, fmt.Errorf("kube: Config.Annotation is longer than the %d bytes that a pod may have", apivalidation.TotalAnnotationSizeLimitB)
	}
	if err := checkName(key); err != nil {
		return annotation{}, fmt.Errorf("kube: Config.Annotation has the key %q: %w", key, err)
	}
	return annotation{key, value}, nil
}

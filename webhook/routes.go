package webhook

import (
	"net/http"

	"github.com/podplumb/podplumb/webhook/internal/callers"
	"github.com/podplumb/podplumb/webhook/internal/review"
	"github.com/podplumb/podplumb/webhook/internal/selectors"
)

// The routes of the admission port.
const (
	routeMutate              = "/mutate"
	routeMutateRequired      = "/mutate/required"
	routeValidate            = "/validate"
	routeValidateRequired    = "/validate/required"
	routeValidateWorkload    = "/validate/workload"
	routeValidateMetadata    = "/validate/metadata"
	routeValidateNamespace   = "/validate/namespace"
	routeValidateMislabelled = "/validate/mislabelled"
	routeValidateDeletion    = "/validate/deletion"
	routeValidateExec        = "/validate/exec"
	routeEcho                = "/echo"
)

func (s *server) admissionRoutes() http.Handler {
	mux := http.NewServeMux()
	gate := review.NewGate(s.Metrics)
	review.Handle(mux, gate, routeMutate, s.routes.Mutate)
	review.Handle(mux, gate, routeMutateRequired, s.routes.MutateRequired)
	review.Handle(mux, gate, routeValidate, s.routes.ValidateProfile)
	review.Handle(mux, gate, routeValidateRequired, s.routes.ValidateRequired)
	review.Handle(mux, gate, routeValidateWorkload, s.routes.ValidateWorkload)
	review.Handle(mux, gate, routeValidateMetadata, s.routes.ValidatePodMetadata)
	review.Handle(mux, gate, routeValidateNamespace, s.routes.ValidateNamespace)
	review.Handle(mux, gate, routeValidateMislabelled, s.routes.RefuseInMislabelledNamespace)
	review.Handle(mux, gate, routeValidateDeletion, s.routes.ValidateDeletion)
	review.Handle(mux, gate, routeValidateExec, s.routes.RefuseExec)
	review.HandleEach(mux, gate, selectors.MutateRoute, s.routes.MutateRequired)
	review.HandleEach(mux, gate, selectors.ValidateRoute, s.routes.ValidateRequired)
	review.HandleEach(mux, gate, selectors.RelabelRoute, s.routes.ValidateRelabelling)
	review.HandleEach(mux, gate, selectors.ExecRoute, s.routes.RefuseExec)
	review.Handle(mux, gate, selectors.NamespaceRoute, s.routes.WarnOfReselection)
	mux.HandleFunc("POST "+routeEcho, callers.Echo)
	if s.callers != nil {
		gate.Admit = s.callers.Admit
	}
	return mux
}

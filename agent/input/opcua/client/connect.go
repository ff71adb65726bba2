package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uapolicy"
	"github.com/gopcua/opcua/uasc"
)

// policies are those that are chosen without being named, the strongest first.
var policies = []string{"Aes256_Sha256_RsaPss", "Aes128_Sha256_RsaOaep", "Basic256Sha256"}

var modes = map[string]ua.MessageSecurityMode{
	Encrypt: ua.MessageSecurityModeSignAndEncrypt, Sign: ua.MessageSecurityModeSign, None: ua.MessageSecurityModeNone,
}

var (
	errImpostor = errors.New("the server has not kept to the certificate and the policy that it advertised")
	errMisled   = errors.New("the server offers other security on the secure channel than before it, so something on the way may be changing its answers")
)

// Endpoints asks the server what it offers. Nothing vouches for the answer.
func (o *Options) Endpoints(ctx context.Context) ([]*ua.EndpointDescription, error) {
	c, keep, err := o.openChannel(ctx, &uasc.Config{SecurityPolicyURI: ua.SecurityPolicyURINone, SecurityMode: ua.MessageSecurityModeNone})
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w; check the address, the port, and that OPC UA is switched on there", o.url(), err)
	}
	defer keep()
	defer c.close()
	answer, err := send[*ua.GetEndpointsResponse](ctx, c, nil, time.Duration(o.Timeout), &ua.GetEndpointsRequest{EndpointURL: o.url()})
	if err != nil {
		return nil, fmt.Errorf("ask %s for its endpoints: %w", o.url(), err)
	}
	return answer.Endpoints, nil
}

func policyOf(e *ua.EndpointDescription) string {
	return strings.TrimPrefix(e.SecurityPolicyURI, ua.SecurityPolicyURIPrefix)
}

// Describe gives an endpoint's security in the words of the keys.
func Describe(e *ua.EndpointDescription) string {
	for name, mode := range modes {
		if mode == e.SecurityMode && name != None {
			return fmt.Sprintf("security: %s, policy: %s", name, policyOf(e))
		}
	}
	return "security: none"
}

func (o *Options) chooseEndpoint(offered []*ua.EndpointDescription) (*ua.EndpointDescription, error) {
	wanted := policies
	if o.Policy != "" || o.Security == None {
		wanted = []string{cmp.Or(o.Policy, "None")}
	}
	var fitting []*ua.EndpointDescription
	for _, policy := range wanted {
		for _, e := range offered {
			if e.SecurityMode == modes[o.Security] && policyOf(e) == policy {
				fitting = append(fitting, e)
			}
		}
	}
	if i := slices.IndexFunc(fitting, func(e *ua.EndpointDescription) bool { return o.chooseLogin(e) != nil }); i >= 0 {
		return fitting[i], nil
	}
	switch {
	case len(fitting) > 0 && o.loginType() == ua.UserTokenTypeAnonymous:
		return nil, errors.New("the server takes no anonymous login; give username and password, or user_cert and user_key")
	case len(fitting) > 0:
		return nil, errors.New("the server takes no login of this kind, or would let the password be overheard; see what it offers with: edgespool opcua trust")
	}
	var offers []string
	for _, e := range offered {
		offers = append(offers, "{"+Describe(e)+"}")
	}
	slices.Sort(offers)
	return nil, fmt.Errorf("the server does not offer security: %s with %s; change the server, or choose from what it offers: %s",
		o.Security, strings.Join(wanted, " or "), strings.Join(slices.Compact(offers), " "))
}

func (o *Options) loginType() ua.UserTokenType {
	switch {
	case o.UserCert != "":
		return ua.UserTokenTypeCertificate
	case o.Username != "":
		return ua.UserTokenTypeUserName
	}
	return ua.UserTokenTypeAnonymous
}

// chooseLogin returns the best way to log in at an endpoint, or nil.
func (o *Options) chooseLogin(e *ua.EndpointDescription) (best *ua.UserTokenPolicy) {
	bestRank := 0
	for _, login := range e.UserIdentityTokens {
		rank := 0
		switch policy := cmp.Or(login.SecurityPolicyURI, e.SecurityPolicyURI); {
		case login.TokenType != o.loginType():
		case login.TokenType == ua.UserTokenTypeAnonymous:
			rank = 1
		case policy == ua.SecurityPolicyURINone:
			if o.Security != Sign {
				rank = 1
			}
		case policy == e.SecurityPolicyURI:
			rank = 4
		case slices.Contains(policies, strings.TrimPrefix(policy, ua.SecurityPolicyURIPrefix)):
			rank = 3
		case slices.Contains(uapolicy.SupportedPolicies(), policy):
			rank = 2
		}
		if rank > bestRank {
			best, bestRank = login, rank
		}
	}
	return best
}

// Connect logs in. The name is for the server's list of sessions. The session outlasts ctx.
func (o *Options) Connect(ctx context.Context, name string) (*Session, error) {
	offered, err := o.Endpoints(ctx)
	if err != nil {
		return nil, err
	}
	endpoint, err := o.chooseEndpoint(offered)
	if err != nil {
		return nil, err
	}
	config := &uasc.Config{SecurityPolicyURI: endpoint.SecurityPolicyURI, SecurityMode: endpoint.SecurityMode}
	var own *Identity
	if o.Security != None {
		if err := o.verify(endpoint.ServerCertificate); err != nil {
			return nil, err
		}
		if own, err = o.Identity(); err != nil {
			return nil, err
		}
		config.Certificate, config.LocalKey = slices.Clip(own.Certificate.Raw), own.key
		config.RemoteCertificate, config.Thumbprint = endpoint.ServerCertificate, uapolicy.Thumbprint(endpoint.ServerCertificate)
	}
	user, err := o.loadIdentity("user_cert", o.UserCert, "user_key", o.UserKey)
	if err != nil {
		return nil, err
	}
	if user != nil {
		config.UserKey = user.key
	}
	c, keep, err := o.openChannel(ctx, config)
	if err != nil {
		return nil, advise(err, own)
	}
	defer keep()
	s := &Session{channel: c, Endpoint: endpoint, Timeout: time.Duration(o.Timeout)}
	if err = o.logIn(ctx, s, name, own, user); err == nil {
		err = s.learn(ctx)
	}
	if err != nil {
		s.Close()
		return nil, advise(err, own)
	}
	return s, nil
}

// misled reports whether the endpoints that the server lists on the secure channel lead to other security than those
// that it seemed to list before, which anybody on the way could have changed.
func (o *Options) misled(chosen *ua.EndpointDescription, listed []*ua.EndpointDescription) bool {
	best, err := o.chooseEndpoint(listed)
	if err != nil {
		return false // Some servers leave the list empty.
	}
	// Endpoints for several host names may come in any order.
	return !slices.ContainsFunc(listed, func(e *ua.EndpointDescription) bool {
		login := o.chooseLogin(e)
		return e.SecurityMode == chosen.SecurityMode && e.SecurityPolicyURI == chosen.SecurityPolicyURI &&
			login != nil && login.SecurityPolicyURI == o.chooseLogin(chosen).SecurityPolicyURI
	}) || slices.Index(policies, policyOf(best)) < slices.Index(policies, policyOf(chosen))
}

// logIn makes and activates the session, with the checks that OPC 10000-4 asks of a client for these two services.
func (o *Options) logIn(ctx context.Context, s *Session, name string, own, user *Identity) error {
	nonce := make([]byte, 32)
	_, _ = rand.Read(nonce) // It never fails.
	create := &ua.CreateSessionRequest{
		ClientDescription: &ua.ApplicationDescription{
			ApplicationURI: "urn:edgespool", ProductURI: "urn:edgespool", ApplicationName: ua.NewLocalizedText("edgespool"), ApplicationType: ua.ApplicationTypeClient,
		},
		EndpointURL: o.url(), SessionName: "edgespool " + name, ClientNonce: nonce,
		// A controller has room for few sessions, and keeps one whose link was cut for this long.
		RequestedSessionTimeout: float64(max(3*s.Timeout, 30*time.Second).Milliseconds()),
	}
	if own != nil {
		if create.ClientCertificate = own.Certificate.Raw; len(own.Certificate.URIs) > 0 {
			create.ClientDescription.ApplicationURI = own.Certificate.URIs[0].String()
		}
	}
	created, err := Call[*ua.CreateSessionResponse](ctx, s, create)
	if err != nil {
		return err
	}
	s.token = created.AuthenticationToken
	secure, certificate := s.channel.secure, created.ServerCertificate
	if own != nil {
		// The signature proves that the server has the key of the trusted certificate. No secret is sent before that.
		if !sameCertificate(certificate, s.Endpoint.ServerCertificate) || secure.VerifySessionSignature(certificate, nonce, created.ServerSignature.Signature) != nil {
			return errImpostor
		}
		if o.misled(s.Endpoint, created.ServerEndpoints) {
			return errMisled
		}
	}
	if len(certificate) == 0 {
		certificate = s.Endpoint.ServerCertificate
	}
	certificate = leafOf(certificate)
	activate := &ua.ActivateSessionRequest{ClientSignature: new(ua.SignatureData), UserTokenSignature: new(ua.SignatureData), LocaleIDs: []string{"en"}}
	if activate.ClientSignature.Signature, activate.ClientSignature.Algorithm, err = secure.NewSessionSignature(certificate, created.ServerNonce); err != nil {
		return err
	}
	switch login := o.chooseLogin(s.Endpoint); login.TokenType {
	case ua.UserTokenTypeUserName:
		token := &ua.UserNameIdentityToken{PolicyID: login.PolicyID, UserName: o.Username}
		token.Password, token.EncryptionAlgorithm, err = secure.EncryptUserPassword(login.SecurityPolicyURI, string(o.Password), certificate, created.ServerNonce)
		activate.UserIdentityToken = ua.NewExtensionObject(token)
	case ua.UserTokenTypeCertificate:
		proof := activate.UserTokenSignature
		proof.Signature, proof.Algorithm, err = secure.NewUserTokenSignature(login.SecurityPolicyURI, certificate, created.ServerNonce)
		activate.UserIdentityToken = ua.NewExtensionObject(&ua.X509IdentityToken{PolicyID: login.PolicyID, CertificateData: user.Certificate.Raw})
	default:
		activate.UserIdentityToken = ua.NewExtensionObject(&ua.AnonymousIdentityToken{PolicyID: login.PolicyID})
	}
	if err == nil {
		_, err = Call[*ua.ActivateSessionResponse](ctx, s, activate)
	}
	return err
}

// advise adds the likely remedy to an error from between the first secure message and the login.
func advise(err error, own *Identity) error {
	code, _ := errors.AsType[ua.StatusCode](err)
	switch {
	case code == ua.StatusBadUserAccessDenied || code == ua.StatusBadIdentityTokenRejected || code == ua.StatusBadIdentityTokenInvalid || code == ua.StatusBadUserSignatureInvalid:
		return fmt.Errorf("the server refuses the login (%w); check username and password, or that it trusts user_cert", err)
	case code == ua.StatusBadTooManySessions:
		return fmt.Errorf("the server has no room for another session (%w); close one of its other clients", err)
	case own != nil && (code == ua.StatusBadSecurityChecksFailed || strings.HasPrefix(StatusName(code), "BadCertificate") || errors.Is(err, errHungUp)):
		return fmt.Errorf("the server does not accept the agent's certificate (%w); trust %q on the server, or import %s there",
			err, own.Certificate.Subject.CommonName, own.File)
	}
	return fmt.Errorf("log in: %w", err)
}

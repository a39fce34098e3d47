//! Whom to trust. A refused certificate's fingerprint is kept, so that the error can offer it as a pin.

use std::sync::{Arc, Mutex};

use anyhow::anyhow;
use pvepipe_record::{Code, Failure};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, NamedGroup, RootCertStore, SignatureScheme};
use sha2::{Digest, Sha256};

use crate::settings::Trust;

#[derive(Debug)]
pub struct Verifier {
    trust: Trust,
    /// Absent for a pin, and on a system that has no root certificates.
    chain: Option<Arc<dyn ServerCertVerifier>>,
    provider: Arc<CryptoProvider>,
    refusal: Mutex<Option<Failure>>,
}

impl Verifier {
    pub fn new(trust: Trust) -> anyhow::Result<Arc<Self>> {
        #[allow(deprecated, reason = "ring has no post-quantum exchange, but aws-lc costs each stage 40 ms to start")]
        let mut provider = crypto::ring::default_provider();
        // ring's first choice, P-384, costs each connection 2 ms.
        provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
        let provider = Arc::new(provider);
        let chain: Option<Arc<dyn ServerCertVerifier>> = match &trust {
            Trust::System => rustls_platform_verifier::Verifier::new(provider.clone()).ok().map(|v| Arc::new(v) as _),
            Trust::CaFile(path) => {
                let unusable = |cause: String| anyhow!("PROXMOX_VE_CA_FILE {}: {cause}", path.display());
                let mut roots = RootCertStore::empty();
                let certificates = CertificateDer::pem_file_iter(path).map_err(|error| unusable(error.to_string()))?;
                roots.add_parsable_certificates(certificates.flatten());
                let built = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
                Some(built.map_err(|_| unusable("holds no PEM certificate; copy /etc/pve/pve-root-ca.pem".into()))?)
            }
            Trust::Fingerprints(_) | Trust::Anyone => None,
        };
        Ok(Arc::new(Self { trust, chain, provider, refusal: Mutex::default() }))
    }

    pub fn client_config(self: &Arc<Self>) -> Result<ClientConfig, rustls::Error> {
        let builder =
            ClientConfig::builder_with_provider(self.provider.clone()).with_safe_default_protocol_versions()?;
        Ok(builder.dangerous().with_custom_certificate_verifier(self.clone()).with_no_client_auth())
    }

    pub fn refusal(&self) -> Option<Failure> {
        self.refusal.lock().ok()?.clone()
    }

    fn explain(&self, digest: &[u8], cause: &rustls::Error) -> Failure {
        let shown = digest.iter().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().join(":");
        let message = match self.trust {
            Trust::Fingerprints(_) => "the server's certificate is not the one in PROXMOX_VE_FINGERPRINT".into(),
            _ => format!("the server's certificate is not trusted ({cause})"),
        };
        Failure::new(Code::Tls, format!("{message}; its fingerprint is {shown}")).hint(format!(
            "no credential was sent. If `pvenode cert info` on the node shows that fingerprint:\n\
             export PROXMOX_VE_FINGERPRINT={shown}"
        ))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let digest = Sha256::digest(certificate);
        let verdict = match (&self.trust, &self.chain) {
            (Trust::Anyone, _) => Ok(ServerCertVerified::assertion()),
            (Trust::Fingerprints(pins), _) if pins.iter().any(|pin| digest[..] == pin[..]) => {
                Ok(ServerCertVerified::assertion())
            }
            (_, Some(chain)) => chain.verify_server_cert(certificate, intermediates, name, ocsp, now),
            (_, None) => Err(CertificateError::UnknownIssuer.into()),
        };
        if let (Err(cause), Ok(mut refusal)) = (&verdict, self.refusal.lock()) {
            *refusal = Some(self.explain(&digest, cause));
        }
        verdict
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

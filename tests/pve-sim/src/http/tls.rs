//! The cluster's own CA, and the certificate that it signs for each node.

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PKCS_ECDSA_P256_SHA256,
};
use rustls::NamedGroup;
use rustls::pki_types::PrivatePkcs8KeyDer;
use std::sync::Arc;
use tokio_rustls::TlsAcceptor;

pub(crate) struct Authority {
    pub pem: String,
    issuer: Issuer<'static, KeyPair>,
}

pub(crate) struct Certificate {
    pub fingerprint: String,
    pub acceptor: TlsAcceptor,
}

/// The workspace's one provider. It also becomes the process's default, which downloads need.
#[allow(deprecated)]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // An error only says that the process has its default already.
    let _ = provider.clone().install_default();
    // pveproxy takes a client's X25519. rustls would ask it again for P-384, which takes many times as long.
    provider.kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
    Arc::new(provider)
}

/// Proxmox's keys are RSA, which ring cannot make. P-256 is about as quick to check; rcgen's default, P-384, is far slower.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

fn fingerprint(certificate: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, certificate);
    digest.as_ref().iter().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().join(":")
}

impl Authority {
    pub fn new() -> anyhow::Result<Self> {
        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, "Proxmox Virtual Environment");
        ca.distinguished_name.push(DnType::OrganizationalUnitName, crate::model::uuid());
        ca.distinguished_name.push(DnType::OrganizationName, "PVE Cluster Manager CA");
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let ca_key = new_key()?;
        Ok(Self { pem: ca.self_signed(&ca_key)?.pem(), issuer: Issuer::new(ca, ca_key) })
    }

    pub fn certify(&self, node: &str) -> anyhow::Result<Certificate> {
        let mut leaf = CertificateParams::new(["localhost", "127.0.0.1", "::1", node].map(String::from))?;
        leaf.distinguished_name.push(DnType::CommonName, node);
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let certificate = leaf.signed_by(&key, &self.issuer)?;

        let fingerprint = fingerprint(certificate.der());
        // Like pveproxy, it sends the node's certificate alone.
        let config = rustls::ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        Ok(Certificate { fingerprint, acceptor: Arc::new(config).into() })
    }
}

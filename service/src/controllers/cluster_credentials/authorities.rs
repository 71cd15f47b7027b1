//! The CAs of a cluster that Muster forms. Made here, they give the operator a kubeconfig that no host has to send back.

use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyUsagePurpose};

use crate::platform::site::pki::{CLUSTER_DAYS, cluster_authority, name_and_date, new_key};

/// The files that RKE2 and k3s take in place of making their own.
pub(super) const FILES: [&str; 4] =
    ["server-ca.crt", "server-ca.key", "client-ca.crt", "client-ca.key"];

/// Those files, and `admin.crt` with `admin.key`.
pub(super) fn generate() -> Result<Vec<(&'static str, String)>, rcgen::Error> {
    let (server, client, key) =
        (cluster_authority("server-ca")?, cluster_authority("client-ca")?, new_key()?);
    let mut admin = CertificateParams::default();
    name_and_date(&mut admin, "muster-admin", CLUSTER_DAYS);
    admin.distinguished_name.push(DnType::OrganizationName, "system:masters");
    admin.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    admin.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];

    let contents =
        [server.pem(), server.key().serialize_pem(), client.pem(), client.key().serialize_pem()];
    let admin =
        [("admin.crt", admin.signed_by(&key, &client)?.pem()), ("admin.key", key.serialize_pem())];
    Ok(FILES.into_iter().zip(contents).chain(admin).collect())
}

//! The forms in which OpenSSL and Java expect their trusted certificates.

use anyhow::Result;
use aws_lc_rs::digest;
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;

pub const JAVA_PASSWORD: &str = "changeit";

/// OpenSSL hashes a subject as lower-case UTF-8, which is how the session's CA writes its own.
pub fn hashed_name(ca: CertificateDer<'_>) -> Result<String> {
    let mut store = RootCertStore::empty();
    store.add(ca)?;
    let hash = digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, &store.roots[0].subject);
    Ok(format!(
        "{:08x}.0",
        u32::from_le_bytes(hash.as_ref()[..4].try_into()?)
    ))
}

pub fn pem(certificates: &[CertificateDer<'_>]) -> Vec<u8> {
    let mut text = String::new();
    for certificate in certificates {
        text.push_str("-----BEGIN CERTIFICATE-----\n");
        for line in certificate.chunks(48) {
            BASE64_STANDARD.encode_string(line, &mut text);
            text.push('\n');
        }
        text.push_str("-----END CERTIFICATE-----\n");
    }
    text.into_bytes()
}

/// The JKS format, which every Java reads, under the customary password.
pub fn java_key_store(certificates: &[CertificateDer<'_>]) -> Vec<u8> {
    const MAGIC: u32 = 0xfeed_feed;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [MAGIC, VERSION, certificates.len() as u32]
        .map(u32::to_be_bytes)
        .concat();
    for (index, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&format!("ca{index}")));
        store.extend(0_u64.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(&**certificate);
    }
    let password: Vec<u8> = JAVA_PASSWORD
        .encode_utf16()
        .flat_map(u16::to_be_bytes)
        .collect();
    let sealed = [&password, b"Mighty Aphrodite".as_slice(), &store].concat();
    store.extend(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, &sealed).as_ref());
    store
}

//! One GET, through the caller's proxy and with the caller's CAs.

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

use crate::gateway::{Io, OfficeProxy};
use crate::policy::{Endpoint, Host};
use crate::sandbox::environment::Environment;
use crate::sandbox::files::trust_store::Roots;

const PATIENCE: Duration = Duration::from_secs(20);
/// The start of a longer index serves as well as the whole.
const MOST_TEXT: usize = 1 << 20;

pub struct Client {
    tls: TlsConnector,
    proxy: OfficeProxy,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Head,
    Text,
}

pub struct Page {
    pub url: Url,
    pub status: StatusCode,
    pub redirect: Option<String>,
    pub text: String,
}

pub fn endpoint(url: &Url) -> Result<Endpoint> {
    anyhow::ensure!(
        matches!(url.scheme(), "http" | "https"),
        "a URL is neither http:// nor https://"
    );
    Ok(Endpoint {
        host: Host::parse(url.host_str().unwrap_or_default())
            .context("a URL has an invalid host")?,
        port: url
            .port_or_known_default()
            .filter(|&port| port > 0)
            .context("a URL has port 0")?,
    })
}

impl Client {
    pub fn new(environment: &Environment) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(Roots::of_caller(environment).all);
        let tls = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let variable = |name: &str| Some(environment.get(OsStr::new(name))?.to_str()?.to_owned());
        Ok(Self {
            tls: Arc::new(tls).into(),
            proxy: OfficeProxy::from_environment(variable)?,
        })
    }

    /// Sends the user and password of `login`, if it has any.
    pub fn get(&self, url: &Url, login: Option<&Url>, wanted: Wanted) -> Result<Page> {
        let endpoint = endpoint(url)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let page = runtime.block_on(async {
            tokio::time::timeout(PATIENCE, self.exchange(url, &endpoint, login, wanted)).await?
        });
        page.with_context(|| format!("cannot read from {endpoint}"))
    }

    async fn exchange(
        &self,
        url: &Url,
        endpoint: &Endpoint,
        login: Option<&Url>,
        wanted: Wanted,
    ) -> Result<Page> {
        let secure = url.scheme() == "https";
        let mut request = Request::get(&url[Position::BeforePath..Position::AfterQuery])
            .header(
                header::HOST,
                &url[Position::BeforeHost..Position::AfterPort],
            )
            .header(
                header::USER_AGENT,
                concat!("enforcer/", env!("CARGO_PKG_VERSION")),
            )
            .header(header::ACCEPT, "text/html, */*;q=0.1");
        if let Some(login) = login.filter(|it| !it.username().is_empty() || it.password().is_some())
        {
            let pair = format!(
                "{}:{}",
                login.username(),
                login.password().unwrap_or_default()
            );
            let pair = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)));
            request = request.header(header::AUTHORIZATION, format!("Basic {pair}"));
        }
        let stream = match self.proxy.hop_to(endpoint, !secure) {
            None => connect(endpoint).await?,
            Some(hop) => {
                let mut stream = connect(&hop.endpoint).await?;
                if hop.tls {
                    stream = self.secure(stream, &hop.endpoint).await?;
                }
                if secure {
                    hop.tunnel(stream, endpoint).await?
                } else {
                    request = request.uri(format!(
                        "http://{}",
                        &url[Position::BeforeHost..Position::AfterQuery]
                    ));
                    if let Some(credentials) = hop.credentials {
                        request = request.header(header::PROXY_AUTHORIZATION, credentials);
                    }
                    stream
                }
            }
        };
        let stream = if secure {
            self.secure(stream, endpoint).await?
        } else {
            stream
        };

        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let (head, mut body) = sender
            .send_request(request.body(Empty::<Bytes>::new())?)
            .await?
            .into_parts();
        let mut text = Vec::new();
        while wanted == Wanted::Text && text.len() < MOST_TEXT {
            let Some(frame) = body.frame().await else {
                break;
            };
            text.extend(frame?.into_data().unwrap_or_default());
        }
        let location = head
            .headers
            .get(header::LOCATION)
            .filter(|_| head.status.is_redirection());
        Ok(Page {
            url: url.clone(),
            status: head.status,
            redirect: location.map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned()),
            text: String::from_utf8_lossy(&text).into_owned(),
        })
    }

    async fn secure(&self, stream: Box<dyn Io>, endpoint: &Endpoint) -> Result<Box<dyn Io>> {
        let name = ServerName::try_from(endpoint.host.bare().into_owned())?;
        Ok(Box::new(self.tls.connect(name, stream).await?))
    }
}

async fn connect(endpoint: &Endpoint) -> Result<Box<dyn Io>> {
    let stream = TcpStream::connect((&*endpoint.host.bare(), endpoint.port)).await?;
    Ok(Box::new(stream))
}

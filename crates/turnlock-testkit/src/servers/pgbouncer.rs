use std::fs;
use std::net::{SocketAddr, TcpStream};

use anyhow::Result;

use super::program::unprivileged;
use super::{PostgresServer, Server};

/// PgBouncer in transaction mode, with fewer server connections than it will have clients.
#[derive(Debug)]
pub struct PgBouncer {
    server: Server,
    url: String,
}

impl PgBouncer {
    /// Starts a pooler for the database `turnlock` of `postgres`.
    pub fn start(postgres: &PostgresServer) -> Result<Self> {
        let mut server = Server::new()?;
        let (address, upstream) = (server.address(), postgres.address());
        let config = format!(
            "[databases]\nturnlock = host={} port={}\n\
             [pgbouncer]\nlisten_addr = {}\nlisten_port = {}\nunix_socket_dir =\nauth_type = plain\nauth_file = users.txt\n\
             pool_mode = transaction\ndefault_pool_size = 4\nmax_client_conn = 500\nserver_round_robin = 1\n\
             server_login_retry = 1\n",
            upstream.ip(),
            upstream.port(),
            address.ip(),
            address.port(),
        );
        fs::write(server.dir().join("pgbouncer.ini"), config)?;
        fs::write(server.dir().join("users.txt"), format!("\"turnlock\" \"{}\"\n", postgres.password()))?;
        let mut command = unprivileged("pgbouncer", server.dir())?;
        server.launch(command.arg("pgbouncer.ini"), || TcpStream::connect(address).is_ok())?;
        Ok(Self { server, url: postgres.url_at(address) })
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// The server's URL, with the pooler's address.
    pub fn url(&self) -> String {
        self.url.clone()
    }
}

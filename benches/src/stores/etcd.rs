//! Three etcd nodes and their Lock API, the rival of peers.

use std::cell::RefCell;
use std::process::Command;
use std::rc::{Rc, Weak};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use bytes::{BufMut, Bytes, BytesMut};
use h2::client::SendRequest;
use prost::Message;
use tokio::net::TcpStream;
use turnlock_testkit::servers::{Port, Server, find_program};
use turnlock_testkit::wait;

use crate::contender::{Contender, Locker, Lockers, Setup};
use crate::table::Bound::AtLeast;
use crate::workloads::Metric::Rate;
use crate::workloads::{Flavor, Task};

pub(super) const ETCD: Contender = Contender {
    name: "etcd",
    connect: |setup| Box::pin(EtcdLock::connect(setup)),
    targets: &[
        ("solo", Rate, AtLeast(20.0)),
        ("hot", Rate, AtLeast(30.0)),
        ("hot-wide", Rate, AtLeast(100.0)),
        ("hot-thin", Rate, AtLeast(10.0)),
        ("many", Rate, AtLeast(20.0)),
    ],
};

/// Longer than any run, so that etcd is spared all renewals and expiries.
const LEASE_SECONDS: i64 = 86_400;

/// Three nodes with etcd's default settings.
pub(crate) struct EtcdCluster {
    nodes: [Server; 3],
    _peer_ports: [Port; 3],
}

impl EtcdCluster {
    /// One serves both transports, since even an idle one takes time from the others.
    pub(crate) fn shared() -> Result<Rc<Self>> {
        thread_local!(static RUNNING: RefCell<Weak<EtcdCluster>> = const { RefCell::new(Weak::new()) });
        let cluster = RUNNING.with_borrow(Weak::upgrade).map_or_else(|| Self::start().map(Rc::new), Ok)?;
        RUNNING.set(Rc::downgrade(&cluster));
        Ok(cluster)
    }

    fn start() -> Result<Self> {
        ensure!(
            ["etcd", "etcdctl"].iter().all(|program| find_program(program).is_some()),
            "the rival of peers is missing: install Debian's etcd-server and etcd-client, or pick others with --store"
        );
        let mut nodes = [Server::new()?, Server::new()?, Server::new()?];
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let peer_url = |at: usize| format!("http://{}", ports[at].address());
        let members = [0, 1, 2].map(|at| format!("{at}={}", peer_url(at))).join(",");
        for (at, node) in nodes.iter_mut().enumerate() {
            let (mut etcd, client_url) = (Command::new("etcd"), format!("http://{}", node.address()));
            etcd.args(["--name", &at.to_string(), "--initial-cluster", &members]);
            etcd.args(["--listen-client-urls", &client_url, "--advertise-client-urls", &client_url]);
            etcd.args(["--listen-peer-urls", &peer_url(at), "--initial-advertise-peer-urls", &peer_url(at)]);
            // It answers nothing until it has a quorum.
            node.launch(&mut etcd, || std::net::TcpStream::connect(ports[at].address()).is_ok())?;
        }
        Ok(Self { nodes, _peer_ports: ports })
    }

    /// The leader's address: through a follower, each write would take a further hop.
    pub(crate) fn leader(&self) -> Result<String> {
        let (runtime, mut leader) = (Flavor::Current.build()?, None);
        let leads = async |address: &str| {
            let status: Status =
                Grpc::connect(address).await?.call("etcdserverpb.Maintenance/Status", ()).await?;
            anyhow::Ok(status.header.is_some_and(|header| header.member == status.leader))
        };
        wait::until("etcd has a leader", || {
            let mut addresses = self.nodes.iter().map(|node| node.address().to_string());
            leader = addresses.find(|address| runtime.block_on(leads(address)).unwrap_or(false));
            Ok(leader.is_some())
        })?;
        leader.context("etcd has no leader")
    }
}

/// A task's own lease, since etcd lets all who share one hold a lock together.
struct EtcdLock(Grpc, i64);

impl EtcdLock {
    async fn connect(setup: &Setup) -> Result<Lockers> {
        let (grpc, mut lockers) = (Grpc::connect(&setup.rival_urls[0]).await?, Lockers::new());
        for _ in 0..setup.workload.tasks {
            let lease: Lease =
                grpc.call("etcdserverpb.Lease/LeaseGrant", Grant { seconds: LEASE_SECONDS }).await?;
            lockers.push(Box::new(Self(grpc.clone(), lease.id)));
        }
        Ok(lockers)
    }
}

#[async_trait]
impl Locker for EtcdLock {
    async fn cycle(&mut self, name: &str, task: &mut Task) -> Result<()> {
        let Self(grpc, lease) = self;
        let Locked { key } =
            grpc.call("v3lockpb.Lock/Lock", Lock { name: name.into(), lease: *lease }).await?;
        task.inside(None).await?;
        grpc.call("v3lockpb.Lock/Unlock", Unlock { key }).await
    }
}

/// Unary gRPC calls on one HTTP/2 connection. etcd's client crate would need protoc to build.
#[derive(Clone)]
struct Grpc(SendRequest<Bytes>);

impl Grpc {
    async fn connect(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (requests, connection) = h2::client::handshake(stream).await?;
        tokio::spawn(connection);
        Ok(Self(requests))
    }

    async fn call<T: Message + Default>(&self, method: &str, message: impl Message) -> Result<T> {
        let request = http::Request::post(format!("http://etcd/{method}"));
        let request = request.header("content-type", "application/grpc").header("te", "trailers").body(())?;
        let mut frame = BytesMut::new();
        frame.put_u8(0);
        frame.put_u32(message.encoded_len().try_into()?);
        message.encode(&mut frame)?;
        let (response, mut upload) = self.0.clone().ready().await?.send_request(request, false)?;
        upload.send_data(frame.freeze(), true)?;

        let ((head, mut download), mut frame) = (response.await?.into_parts(), Vec::new());
        while let Some(piece) = download.data().await.transpose()? {
            download.flow_control().release_capacity(piece.len())?;
            frame.put(piece);
        }
        let status = download.trailers().await?.unwrap_or(head.headers);
        ensure!(status.get("grpc-status").is_some_and(|code| code == "0"), "{method} failed: {status:?}");
        let [_, _, _, _, _, message @ ..] = &frame[..] else { bail!("{method} gave no reply") };
        Ok(T::decode(message)?)
    }
}

// The fields of etcd's rpc.proto and v3lock.proto that are used here.

#[derive(Message)]
struct Status {
    #[prost(message, optional, tag = 1)]
    header: Option<Header>,
    #[prost(uint64, tag = 4)]
    leader: u64,
}

#[derive(Message)]
struct Header {
    #[prost(uint64, tag = 2)]
    member: u64,
}

#[derive(Message)]
struct Grant {
    #[prost(int64, tag = 1)]
    seconds: i64,
}

#[derive(Message)]
struct Lease {
    #[prost(int64, tag = 2)]
    id: i64,
}

#[derive(Message)]
struct Lock {
    #[prost(bytes, tag = 1)]
    name: Vec<u8>,
    #[prost(int64, tag = 2)]
    lease: i64,
}

#[derive(Message)]
struct Locked {
    #[prost(bytes, tag = 2)]
    key: Vec<u8>,
}

#[derive(Message)]
struct Unlock {
    #[prost(bytes, tag = 1)]
    key: Vec<u8>,
}

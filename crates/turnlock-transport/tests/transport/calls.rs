//! What a client with the secret can count on.

use std::sync::mpsc;

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::time::timeout;
use turnlock_transport::{Client, Error, Keys, Listener, limits};

use crate::echo::{Echo, EchoServer, PATIENCE, Request, TRANSPORTS, assert_echoes, keys};

#[tokio::test]
async fn calls_of_every_size_get_their_own_replies() -> Result<()> {
    for transport in TRANSPORTS {
        let server = EchoServer::start(transport)?;
        let client = server.client().await?;
        let sizes = [0, 1, 1000, 1200, 70_000, limits::REQUEST - 4, 5];
        let texts = sizes.map(|size| String::from_iter((b'a'..=b'z').cycle().take(size).map(char::from)));
        try_join_all(texts.iter().map(|text| assert_echoes(&client, text))).await?;

        let oversized = client.call(&Request::Say("x".repeat(limits::REQUEST))).await;
        assert!(matches!(oversized, Err(Error::Oversized { .. })));
        assert_echoes(&client, "still connected").await?;
    }
    Ok(())
}

#[tokio::test]
async fn pushes_keep_their_order_with_replies() -> Result<()> {
    for transport in TRANSPORTS {
        let (server, (tell, told)) = (EchoServer::start(transport)?, mpsc::channel());
        let on_push = move |push| _ = tell.send(push);
        let client = Client::<Echo>::connect(transport, &server.address.into(), &keys()?, on_push).await?;
        client.call(&Request::Push(500, "news".into())).await?;
        assert_eq!(Vec::from_iter(told.try_iter()), ["news"; 500]);
    }
    Ok(())
}

#[tokio::test]
async fn ipv6_and_host_names_work_and_need_no_secret_on_loopback() -> Result<()> {
    for transport in TRANSPORTS {
        for (listens, host) in [("[::1]:0", "[::1]"), ("127.0.0.1:0", "LocalHost")] {
            let keys = Keys::new(None);
            let server = EchoServer::start_at(transport, listens, &keys)?;
            let address = format!("{host}:{}", server.address.port()).parse()?;
            assert_echoes(&Client::connect(transport, &address, &keys, drop).await?, "hello").await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn any_other_address_needs_a_secret() -> Result<()> {
    for transport in TRANSPORTS {
        let keys = Keys::new(None);
        let server = EchoServer::start_at(transport, "127.0.0.1:0", &keys)?;
        let everywhere = format!("0.0.0.0:{}", server.address.port()).parse()?;
        assert!(matches!(Listener::bind(transport, &everywhere, &keys), Err(Error::NeedsSecret)));
        assert!(matches!(
            Client::connect(transport, &everywhere, &keys, drop).await,
            Err(Error::NeedsSecret)
        ));
    }
    Ok(())
}

#[tokio::test]
async fn calls_fail_once_the_server_has_gone() -> Result<()> {
    for transport in TRANSPORTS {
        let server = EchoServer::start(transport)?;
        let client = server.client().await?;
        assert_echoes(&client, "hello").await?;
        server.stop().await;
        for _ in 0..2 {
            assert!(timeout(PATIENCE, client.call(&Request::Say("anybody?".into()))).await?.is_err());
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_client_that_falls_behind_is_dropped_and_stalls_nobody() -> Result<()> {
    for transport in TRANSPORTS {
        let server = EchoServer::start(transport)?;
        let (greedy, other) = (server.client().await?, server.client().await?);
        // The server shares this thread, so the client reads nothing while these are queued.
        let flood = Request::Push(3 * limits::BACKLOG / 500_000, "x".repeat(500_000));
        assert!(timeout(PATIENCE, greedy.call(&flood)).await?.is_err());
        server.until(|counts| counts.over_limit == 1).await?;
        assert_echoes(&other, "hello").await?;
    }
    Ok(())
}

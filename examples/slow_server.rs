//! A dataset behind a server that takes 50 ms a request keeps a 5 ms trainer fed, because the
//! fetches of many batches are under way at once.

use std::net::SocketAddr;
use std::time::Duration;

use batchline::dataset::Remote;
use batchline::{BoxError, Loader};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const LATENCY: Duration = Duration::from_millis(50);
const STEP: Duration = Duration::from_millis(5);

/// Answers each connection's indices with their squares.
async fn serve(listener: TcpListener) {
    while let Ok((mut client, _)) = listener.accept().await {
        tokio::spawn(async move {
            tokio::time::sleep(LATENCY).await;
            let mut answer = Vec::new();
            while let Ok(index) = client.read_u64().await {
                answer.extend((index * index).to_be_bytes());
            }
            client.write_all(&answer).await
        });
    }
}

async fn fetch(server: SocketAddr, indices: Vec<u64>) -> Result<Vec<u64>, BoxError> {
    let mut connection = TcpStream::connect(server).await?;
    let request: Vec<u8> = indices.iter().flat_map(|index| index.to_be_bytes()).collect();
    connection.write_all(&request).await?;
    connection.shutdown().await?;
    let mut samples = Vec::new();
    for _ in indices {
        samples.push(connection.read_u64().await?);
    }
    Ok(samples)
}

fn main() -> Result<(), BoxError> {
    let servers_runtime = tokio::runtime::Runtime::new()?;
    let listener = servers_runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let server = listener.local_addr()?;
    servers_runtime.spawn(serve(listener));

    let dataset = Remote::new(12_800, move |indices| fetch(server, indices));
    let mut loader = Loader::builder(dataset).batch_size(32).workers(1).fetch_ahead(16).build()?;
    for batch in loader.epoch() {
        let batch = batch?;
        assert!(batch.iter().zip(batch.indices()).all(|(square, index)| *square == index * index));
        std::thread::sleep(STEP);
    }
    println!("{}", loader.stats());
    Ok(())
}

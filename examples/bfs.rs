//! Breadth-first search of an undirected graph, with one round of aggregation for each level.
//!
//! A vertex lives on the PE that its id hashes to, so ids may be any 64-bit numbers.

use clap::Parser;
use encoding_rs_io::DecodeReaderBytesBuilder;
use shmem::{Aggregator, Error, Result, World};
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Instant;

/// Finds the distance from one vertex to all others, following edges in both directions.
#[derive(Parser)]
struct Args {
    /// An edge list as SNAP publishes them: two vertex ids on each line, and comments after a '#'
    /// [default: a random graph]
    file: Option<PathBuf>,
    /// The vertex to start from [default: the one with the least id]
    #[arg(long)]
    source: Option<u64>,
}

type Edge = [u64; 2];

/// The vertices of this PE, each with its neighbours.
type Graph = HashMap<u64, Vec<u64>>;

/// The distances of those that the search has reached.
type Distances = HashMap<u64, u64>;

const UNREACHED: u64 = u64::MAX;

fn main() -> Result<()> {
    let args = Args::parse();
    shmem::run(|world| {
        let edges = args.file.as_deref().map_or_else(|| Ok(generate(world)), |path| read(world, path))?;
        let mut aggregator = world.aggregator()?;
        let graph = build(world, &mut aggregator, &edges);
        let least = world.min(graph.keys().copied().min().unwrap_or(u64::MAX));
        let source = args.source.unwrap_or(least);
        if world.sum(usize::from(graph.contains_key(&source))) == 0 {
            return Err(error(format!(
                "no edge has vertex {source}; give --source one that does, such as {least}"
            )));
        }

        let start = Instant::now();
        let distances = search(world, &mut aggregator, &graph, source);
        let elapsed = start.elapsed();
        check(world, &mut aggregator, &graph, &distances, source);

        let [vertices, edges, reached] =
            [graph.len(), edges.len(), distances.len()].map(|n| world.sum(n as u64));
        let farthest = world.max(distances.values().copied().max().unwrap_or(0));
        let mean = world.sum(distances.values().sum::<u64>()) as f64 / reached as f64;
        if world.my_pe() == 0 {
            println!("{vertices} vertices, {edges} edges");
            println!(
                "checked: vertex {source} reaches {reached}, at distances up to {farthest}, mean {mean:.3}"
            );
            println!("the search took {elapsed:.1?} on {} PEs", world.n_pes());
        }
        Ok(())
    })
}

fn error(message: String) -> Error {
    Error::Other(message.into())
}

fn owner(world: &World, vertex: u64) -> usize {
    (vertex.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % world.n_pes()
}

/// This PE's share of a random graph, which is the same for any number of PEs.
fn generate(world: &World) -> Vec<Edge> {
    const VERTICES: u64 = 100_000;
    let mut random = fastrand::Rng::with_seed(1);
    let edges = (0..4 * VERTICES).map(|_| [random.u64(..VERTICES), random.u64(..VERTICES)]);
    edges.enumerate().filter(|(n, _)| n % world.n_pes() == world.my_pe()).map(|(_, edge)| edge).collect()
}

/// This PE's share of a file's edges. Every PE reads every line, so all find the same first bad one.
fn read(world: &World, path: &Path) -> Result<Vec<Edge>> {
    let name = path.display();
    let unreadable = |cause| error(format!("cannot read {name}: {cause}"));
    let file = File::open(path).map_err(unreadable)?;
    let text =
        DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(file);
    let (mut edges, mut total) = (Vec::new(), 0);
    for (line, number) in BufReader::new(text).lines().zip(1u64..) {
        let line = line.map_err(unreadable)?;
        let content = line.split_once('#').map_or(&*line, |(content, _comment)| content).trim();
        if content.is_empty() {
            continue;
        }
        let edge = parse(content).ok_or_else(|| {
            let shown: String = line.chars().take(80).collect();
            error(format!(
                "{name}, line {number}: {shown:?} is not an edge; \
                 write two whole numbers from 0 with tabs or spaces between, or start a comment with '#'"
            ))
        })?;
        if total % world.n_pes() == world.my_pe() {
            edges.push(edge);
        }
        total += 1;
    }
    if total == 0 {
        return Err(error(format!(
            "{name} has no edges; write one on each line, ending it with LF or CR LF"
        )));
    }
    Ok(edges)
}

/// Two ids. More numbers may follow, such as a weight or a time.
fn parse(line: &str) -> Option<Edge> {
    let mut fields = line.split([' ', '\t']).filter(|field| !field.is_empty());
    let edge = [fields.next()?.parse().ok()?, fields.next()?.parse().ok()?];
    fields.all(|field| field.parse::<f64>().is_ok()).then_some(edge)
}

/// Sends each edge to the owners of its two ends.
fn build(world: &World, aggregator: &mut Aggregator, edges: &[Edge]) -> Graph {
    let mut graph = Graph::new();
    aggregator.exchange(
        |outbox| {
            for &[a, b] in edges {
                outbox.push([a, b], owner(world, a));
                outbox.push([b, a], owner(world, b));
            }
        },
        |[vertex, neighbour], _| graph.entry(vertex).or_default().push(neighbour),
    );
    graph
}

fn search(world: &World, aggregator: &mut Aggregator, graph: &Graph, source: u64) -> Distances {
    let mut frontier = Vec::from_iter(graph.contains_key(&source).then_some(source));
    let mut distances: Distances = frontier.iter().map(|&vertex| (vertex, 0)).collect();
    let mut distance = 0;
    while world.sum(frontier.len()) > 0 {
        let mut next = Vec::new();
        distance += 1;
        aggregator.exchange(
            |outbox| {
                for &neighbour in frontier.iter().flat_map(|vertex| &graph[vertex]) {
                    outbox.push(neighbour, owner(world, neighbour));
                }
            },
            |vertex, _| {
                distances.entry(vertex).or_insert_with(|| {
                    next.push(vertex);
                    distance
                });
            },
        );
        frontier = next;
    }
    distances
}

/// The distances are right if the source's is zero, and every other is one more than its nearest neighbour's.
fn check(world: &World, aggregator: &mut Aggregator, graph: &Graph, distances: &Distances, source: u64) {
    let distance = |vertex| distances.get(&vertex).copied().unwrap_or(UNREACHED);
    let mut nearest: Distances = graph.keys().map(|&vertex| (vertex, UNREACHED)).collect();
    aggregator.ask(
        |outbox| {
            for (&vertex, neighbours) in graph {
                neighbours
                    .iter()
                    .for_each(|&neighbour| outbox.push([vertex, neighbour], owner(world, neighbour)));
            }
        },
        |[vertex, neighbour], _| Some([vertex, distance(neighbour)]),
        |[vertex, theirs], _| _ = nearest.entry(vertex).and_modify(|least| *least = theirs.min(*least)),
    );
    for (vertex, nearest) in nearest {
        let expected = if vertex == source { 0 } else { nearest.saturating_add(1) };
        assert_eq!(distance(vertex), expected, "vertex {vertex} has the wrong distance");
    }
}

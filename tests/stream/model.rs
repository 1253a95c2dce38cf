//! A stream's order on one thread, from its description alone. Saved states refer to this order, so
//! what is here may never change.

use batchline::KeyedRng;
use batchline::sampler::Permutation;

#[derive(Clone, Copy)]
pub struct Key(u64);

impl Key {
    const SAMPLE: u64 = 2;
    const SHARDS: u64 = 10;
    const WINDOW: u64 = 11;
    const COUNT: u64 = 12;

    fn of(words: &[u64]) -> KeyedRng {
        let mix = |mut z: u64| {
            z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            z ^ (z >> 31)
        };
        let with = |Self(key), word| Self(mix(mix(key.wrapping_add(0x9e37_79b9_7f4a_7c15)) ^ word));
        KeyedRng::new(words.iter().fold(Self(0), |key, &word| with(key, word)).0)
    }
}

/// A record is its text. The first character says what becomes of it.
pub const FAILS_IN_FILTER: u8 = b'f';
pub const FAILS_IN_BATCH: u8 = b'b';
pub const BREAKS_THE_SHARD: u8 = b'!';

#[derive(Debug)]
pub struct Stream {
    pub seed: u64,
    pub shards: Vec<Vec<String>>,
    pub lanes: u64,
    pub window: usize,
    pub window_bytes: u64,
    pub filters: bool,
    pub multiplies: bool,
    pub row_len: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub index: u64,
    pub tokens: Vec<u32>,
}

pub fn keeps(rng: &mut KeyedRng) -> bool {
    rng.chance(0.7)
}

pub fn multiply(tokens: &[u32], rng: &mut KeyedRng) -> Vec<Vec<u32>> {
    (0..rng.below(4) as u32).map(|copy| [tokens, &[1000 + copy]].concat()).collect()
}

pub fn tokens(record: &str) -> Vec<u32> {
    record.bytes().map(u32::from).collect()
}

impl Stream {
    pub fn draw(&self, epoch: u64, position: u64) -> u64 {
        Key::of(&[Key::SAMPLE, self.seed, epoch, position]).next_u64()
    }

    /// What the stages make of a record; `None` if they fail.
    fn staged(&self, record: &str, round: u64, index: u64) -> Option<Vec<Vec<u32>>> {
        let rng = |stage: u64| Key::of(&[Key::COUNT, self.seed, 0, round, stage, 0, index]);
        let tokens = tokens(record);
        match record.as_bytes()[0] {
            BREAKS_THE_SHARD => None,
            FAILS_IN_FILTER if self.filters => None,
            _ if self.filters && !keeps(&mut rng(0)) => Some(Vec::new()),
            _ if self.multiplies => Some(multiply(&tokens, &mut rng(self.filters.into()))),
            _ => Some(vec![tokens]),
        }
    }

    /// A lane's rows and its number of failures: in the pass of `epoch`, or else in `turns` shards.
    pub fn lane(&self, lane: u64, epoch: Option<u64>, turns: u64) -> (Vec<Row>, u64) {
        let count = self.shards.len() as u64;
        let (mut samples, mut failures, mut last_round) = (Vec::new(), 0, None);
        let (mut window, mut start, mut size, mut bytes) = (Vec::new(), [0, 0], 0, 0);
        let mut cut = |window: &mut Vec<Row>, [turn, record]: [u64; 2]| {
            if self.window > 1 {
                let epoch = epoch.unwrap_or(0);
                Key::of(&[Key::WINDOW, self.seed, epoch, lane, turn, record]).shuffle(window);
            }
            samples.append(window);
        };
        let dealt = (lane..).step_by(self.lanes as usize);
        for (turn, dealt) in (0..turns).zip(dealt.take_while(|&at| epoch.is_none() || at < count)) {
            let round = epoch.unwrap_or(dealt / count);
            if last_round.replace(round) != Some(round) {
                cut(&mut window, start);
                (start, size, bytes) = ([turn, 0], 0, 0);
            }
            let order =
                Permutation::new(count, &mut Key::of(&[Key::SHARDS, self.seed, round, count]));
            let shard = if self.window > 0 { order.get(dealt % count) } else { dealt % count };
            for (number, record) in (0..).zip(&self.shards[shard as usize]) {
                let index = shard << 34 | number;
                let staged = self.staged(record, round, index);
                failures += u64::from(staged.is_none());
                size += staged.as_ref().map_or(1, Vec::len);
                let staged = staged.unwrap_or_default();
                bytes += if staged.is_empty() { 0 } else { record.len() as u64 };
                window.extend(staged.into_iter().map(|tokens| Row { index, tokens }));
                if size >= self.window || bytes >= self.window_bytes {
                    cut(&mut window, start);
                    (start, size, bytes) = ([turn, number + 1], 0, 0);
                }
                if record.as_bytes()[0] == BREAKS_THE_SHARD {
                    break;
                }
            }
        }
        if epoch.is_some() {
            cut(&mut window, start);
        }
        let Some(row_len) = self.row_len else { return (samples, failures) };
        let tokens = samples.iter().flat_map(|row| row.tokens.iter().map(|&it| (row.index, it)));
        let row = |part: &[(u64, u32)]| Row {
            index: part[0].0,
            tokens: part.iter().map(|it| it.1).collect(),
        };
        (Vec::from_iter(tokens).chunks(row_len).map(row).collect(), failures)
    }
}

/// One step: each rank's rows with their positions. `taken` counts each lane's rows.
pub fn deal(
    lanes: &[Vec<Row>],
    taken: &mut [usize],
    world: usize,
    size: usize,
) -> Vec<Vec<(u64, Row)>> {
    let count = lanes.len();
    let groups =
        (1..=world).rfind(|g| count.is_multiple_of(*g) && world.is_multiple_of(*g)).unwrap();
    let mut ranks = vec![Vec::new(); world];
    for rank in (0..size).flat_map(|_| 0..world) {
        let own = (rank % groups..count).step_by(groups);
        let alive = own.filter(|&lane| taken[lane] < lanes[lane].len());
        if let Some(lane) = alive.min_by_key(|&lane| (taken[lane], lane)) {
            ranks[rank]
                .push(((taken[lane] * count + lane) as u64, lanes[lane][taken[lane]].clone()));
            taken[lane] += 1;
        }
    }
    ranks
}

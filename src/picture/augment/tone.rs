//! Operations that map each sample through a table. A run of them is one pass over the picture.

use std::array::from_fn;

use super::mixing::{enhanced, luma};
use crate::picture::workspace::Workspace;

type Table = [u8; 256];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tone {
    Brightness(f32),
    Contrast(f32),
    /// Inverts the samples from this one up.
    Solarize(u16),
    /// Adds to the samples under 128.
    SolarizeAdd(u8),
    /// Keeps this many bits.
    Posterize(u8),
    Invert,
    Equalize,
    AutoContrast,
}

impl Workspace {
    pub(crate) fn map_tones(&mut self, tones: impl Iterator<Item = Tone>) {
        let mut pending: Option<[Table; 3]> = None;
        for tone in tones {
            // These go by the picture as it then is.
            if let Tone::Contrast(_) | Tone::Equalize | Tone::AutoContrast = tone {
                self.look_up(pending.take());
            }
            let tables = self.tables(tone);
            pending = Some(match pending {
                Some(before) => {
                    from_fn(|plane| before[plane].map(|sample| tables[plane][usize::from(sample)]))
                }
                None => tables,
            });
        }
        self.look_up(pending);
    }

    fn tables(&self, tone: Tone) -> [Table; 3] {
        fn for_all(map: impl Fn(u8) -> u8) -> [Table; 3] {
            [from_fn(|sample| map(sample as u8)); 3]
        }
        let for_each = |make: fn(&Self, usize) -> Option<Table>| {
            from_fn(|plane| {
                (plane < self.planes.count)
                    .then(|| make(self, plane))
                    .flatten()
                    .unwrap_or(from_fn(|sample| sample as u8))
            })
        };
        match tone {
            Tone::Brightness(factor) => for_all(|sample| enhanced(0, sample, factor)),
            Tone::Contrast(factor) => {
                let mean = self.mean_grey();
                for_all(|sample| enhanced(mean, sample, factor))
            }
            Tone::Solarize(least) => {
                for_all(|sample| if u16::from(sample) < least { sample } else { !sample })
            }
            Tone::SolarizeAdd(more) => {
                for_all(|sample| if sample < 128 { sample.saturating_add(more) } else { sample })
            }
            Tone::Posterize(bits) => for_all(|sample| sample & (0xff00u16 >> bits.min(8)) as u8),
            Tone::Invert => for_all(|sample| !sample),
            Tone::Equalize => for_each(Self::equalizing),
            Tone::AutoContrast => for_each(Self::stretching),
        }
    }

    fn look_up(&mut self, tables: Option<[Table; 3]>) {
        let (count, len) = (self.planes.count, self.planes.stride * self.planes.height);
        for (plane, table) in tables.iter().flatten().take(count).enumerate() {
            self.cpu.look_up(table, &mut self.planes.plane_mut(plane)[..len]);
        }
    }

    fn mean_grey(&self) -> u8 {
        let planes = &self.planes;
        let rows =
            planes.rows(0).zip(planes.rows(1 % planes.count)).zip(planes.rows(2 % planes.count));
        let total = self.cpu.run(
            #[inline(always)]
            || {
                let mut total = 0;
                for ((r, g), b) in rows {
                    let row = r.iter().zip(g).zip(b).map(|((&r, &g), &b)| u32::from(luma(r, g, b)));
                    total += u64::from(row.fold(0, u32::wrapping_add));
                }
                total
            },
        );
        (total as f64 / (planes.width * planes.height) as f64 + 0.5) as u8
    }

    /// `None` for a plane that is flat.
    fn stretching(&self, plane: usize) -> Option<Table> {
        let (low, high) = self.cpu.run(
            #[inline(always)]
            || {
                let (mut low, mut high) = (255, 0);
                for row in self.planes.rows(plane) {
                    (low, high) = row.iter().fold((low, high), |(low, high), &sample| {
                        (sample.min(low), sample.max(high))
                    });
                }
                (low, high)
            },
        );
        let scale = 255.0 / f64::from(high - low);
        (high > low)
            .then(|| from_fn(|sample| (sample as f64 * scale - f64::from(low) * scale) as u8))
    }

    fn equalizing(&self, plane: usize) -> Option<Table> {
        // Neighbours are often alike, and would wait for each other in one histogram.
        let mut counts = [[0u32; 256]; 4];
        for row in self.planes.rows(plane) {
            let (fours, rest) = row.as_chunks::<4>();
            for four in fours {
                (0..4).for_each(|at| counts[at][usize::from(four[at])] += 1);
            }
            rest.iter().for_each(|&sample| counts[0][usize::from(sample)] += 1);
        }
        let counts: [u64; 256] =
            from_fn(|sample| counts.iter().map(|part| u64::from(part[sample])).sum());
        let step = (counts.iter().sum::<u64>() - counts.iter().rfind(|&&count| count > 0)?) / 255;
        let mut below = step / 2;
        (step > 0).then(|| {
            counts.map(|count| {
                below += count;
                ((below - count) / step).min(255) as u8
            })
        })
    }
}

// Element i = byte i * scale + bias, with the pair of channel (i / run_length) % channels.

struct Settings {
    len: u32,
    run_length: u32,
    channels: u32,
    format: u32,
    coefficients: array<f32>,
}

@group(0) @binding(0) var<storage, read_write> output: array<u32>;
@group(0) @binding(1) var<storage, read> words: array<u32>;
@group(0) @binding(2) var<storage, read> settings: Settings;

const THREADS: u32 = 64;
const F32: u32 = 0;
const BF16: u32 = 2;

fn float_bits(i: u32) -> u32 {
    let byte = (words[i / 4] >> (i % 4 * 8)) & 255;
    let pair = i / settings.run_length % settings.channels * 2;
    return bitcast<u32>(f32(byte) * settings.coefficients[pair] + settings.coefficients[pair + 1]);
}

// Shifts right, rounding to nearest, ties to even.
fn drop_bits(bits: u32, count: u32) -> u32 {
    return (bits + (1u << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

// WGSL leaves the direction of its own conversions open, so this rounds by hand.
fn half_bits(i: u32) -> u32 {
    if i >= settings.len {
        return 0;
    }
    let bits = float_bits(i);
    if settings.format == BF16 {
        return drop_bits(bits, 16);
    }
    let sign_bit = (bits >> 16) & 0x8000;
    let magnitude = bits & 0x7fffffff;
    let exponent = magnitude >> 23;
    if exponent > 112 {
        return sign_bit | min(drop_bits(magnitude - (112u << 23), 13), 0x7c00);
    }
    return sign_bit | drop_bits((magnitude & 0x7fffff) | 0x800000, min(126 - exponent, 25));
}

@compute @workgroup_size(THREADS)
fn normalize(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let is_wide = settings.format == F32;
    let word_count = select((settings.len + 1) / 2, settings.len, is_wide);
    for (var at = id.x; at < word_count; at += groups.x * THREADS) {
        if is_wide {
            output[at] = float_bits(at);
        } else {
            output[at] = half_bits(2 * at) | (half_bits(2 * at + 1) << 16);
        }
    }
}

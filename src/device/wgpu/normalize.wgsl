// floats[i] = byte i * scale + bias, with the pair of channel (i / run_length) % channels.

struct Settings {
    len: u32,
    run_length: u32,
    channels: u32,
    coefficients: array<f32>,
}

@group(0) @binding(0) var<storage, read_write> floats: array<f32>;
@group(0) @binding(1) var<storage, read> words: array<u32>;
@group(0) @binding(2) var<storage, read> settings: Settings;

const THREADS: u32 = 64;

@compute @workgroup_size(THREADS)
fn normalize(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    for (var i = id.x; i < settings.len; i += groups.x * THREADS) {
        let byte = (words[i / 4] >> (i % 4 * 8)) & 255;
        let pair = i / settings.run_length % settings.channels * 2;
        floats[i] = f32(byte) * settings.coefficients[pair] + settings.coefficients[pair + 1];
    }
}

/** From the bottom of the chart up: what stays comes first. */
export const PARTS = [
  { key: "weights", name: "Weights", colour: "var(--accent)" },
  { key: "optimizer_state", name: "Optimizer state", colour: "var(--sky)" },
  { key: "inputs", name: "Inputs", colour: "var(--grey)" },
  { key: "gradients", name: "Gradients", colour: "var(--pink)" },
  { key: "saved_activations", name: "Saved activations", colour: "var(--teal)" },
  { key: "kv_cache", name: "Key-value cache", colour: "var(--violet)" },
  { key: "sharding_buffers", name: "Sharding buffers", colour: "var(--lime)" },
  { key: "temporaries", name: "Temporaries", colour: "var(--orange)" },
] as const;

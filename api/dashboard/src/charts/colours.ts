export const SERIES = ["accent", "orange", "teal", "pink", "lime", "sky", "violet", "text"].map(
  (name) => `var(--${name})`,
);

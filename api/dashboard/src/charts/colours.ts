export const SERIES = ["accent", "orange", "teal", "pink", "blue", "warn", "violet", "good"].map(
  (name) => `var(--${name})`,
);

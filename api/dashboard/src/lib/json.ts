/** Read a JSON object typed into the field called `label`. */
export function parseObject(label: string, typed: string): Record<string, unknown> {
  let value: unknown;
  try {
    value = JSON.parse(typed.trim() || "{}");
  } catch {
    value = null;
  }
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw new Error(`${label} must be a JSON object, such as {"name": 10}.`);
  }
  return value as Record<string, unknown>;
}

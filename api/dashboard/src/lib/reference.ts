/** Read `name`, `name:3` or `name@alias`. */
export function parseReference(reference: string) {
  const [name = "", version = "latest"] = reference.split(/[:@]/);
  return { name, version };
}

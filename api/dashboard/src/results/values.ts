// The graph values in a Cypher result. OpenAPI leaves cells untyped, so they are described here.
import type { Schema } from "../api/client";
import { moduleName, text } from "../lib/format";
import { numberOf } from "../lib/json";

export type Result = Schema<"CypherResult">;

export interface NodeValue {
  $kind: "node";
  id: string;
  labels: string[];
  properties: Record<string, unknown>;
}
export interface RelationshipValue {
  $kind: "relationship";
  id: string;
  type: string;
  start: string;
  end: string;
}
interface PathValue {
  $kind: "path";
  nodes: NodeValue[];
  relationships: RelationshipValue[];
}

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null;

// A query can return a map that only looks like one of these, so each part in use is checked.
const isNode = (value: unknown): value is NodeValue =>
  isObject(value) &&
  value.$kind === "node" &&
  Array.isArray(value.labels) &&
  isObject(value.properties);
const isRelationship = (value: unknown): value is RelationshipValue =>
  isObject(value) && value.$kind === "relationship" && typeof value.type === "string";
const isPath = (value: unknown): value is PathValue =>
  isObject(value) &&
  value.$kind === "path" &&
  Array.isArray(value.nodes) &&
  Array.isArray(value.relationships);

export function caption({ properties: { path, name, number, id } }: NodeValue) {
  return typeof path === "string" ? moduleName(path) : text(name ?? number ?? id ?? "");
}

export function cellText(value: unknown): string {
  if (isNode(value)) return `(:${value.labels.join(":")} ${caption(value)})`;
  if (isRelationship(value)) return `[:${value.type}]`;
  if (isPath(value)) return pathText(value);
  return Array.isArray(value) ? `[${value.map(cellText).join(", ")}]` : text(value);
}

/** As Cypher writes it. A path may cross a relationship against its direction. */
function pathText({ nodes, relationships }: PathValue) {
  const steps = nodes.map((node, at) => {
    const way: unknown = relationships[at - 1];
    if (!isRelationship(way)) return cellText(node);
    const isForward = isNode(node) && way.end === node.id;
    return (isForward ? `-${cellText(way)}->` : `<-${cellText(way)}-`) + cellText(node);
  });
  return steps.join("");
}

/** Every node and relationship in a result, however deep in lists, maps and paths. */
export function graphValues(result: Result) {
  const nodes = new Map<string, NodeValue>();
  const relationships = new Map<string, RelationshipValue>();
  function visit(value: unknown) {
    if (isNode(value)) nodes.set(value.id, value);
    else if (isRelationship(value)) relationships.set(value.id, value);
    else if (isObject(value)) Object.values(value).forEach(visit);
  }
  visit(result.rows);
  return { nodes: [...nodes.values()], relationships: [...relationships.values()] };
}

// JSON has no number for these, so the API sends them as text.
const NOT_FINITE: unknown[] = ["NaN", "Infinity", "-Infinity"];

export const isNotFinite = (value: unknown) => NOT_FINITE.includes(value);

export function numericColumns({ columns, rows }: Result) {
  const isNumber = (value: unknown) => numberOf(value) !== undefined;
  const isNumeric = (index: number) =>
    rows.some((row) => isNumber(row[index])) &&
    rows.every((row) => row[index] === null || isNumber(row[index]) || isNotFinite(row[index]));
  return [...columns.keys()].filter(isNumeric);
}

/** A dot for each number after a row's first, in the group of its column. */
export function dotsOf(columns: string[], rows: Result["rows"]) {
  return rows.flatMap((row, index) => {
    const [x, ...others] = row.map(numberOf);
    return others.flatMap((y, column) =>
      x === undefined || y === undefined
        ? []
        : [{ x, y, label: `Row ${index + 1}`, group: columns[column + 1] ?? "" }],
    );
  });
}

/** A number with all its digits, and those of a long whole part in groups. */
export const numberText = (value: unknown) =>
  text(value).replace(/^-?\d{5,}/, (whole) => BigInt(whole).toLocaleString("en"));

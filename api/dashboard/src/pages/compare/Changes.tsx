import type { ReactNode } from "react";
import type { Schema } from "../../api/client";
import { count, flops, moduleName, plural, text } from "../../lib/format";
import { Facts, Group } from "../../ui/layout";
import { Badge } from "../../ui/values";

type Diff = Schema<"Diff">;

const TONES = { added: "good", removed: "bad", changed: "warn" } as const;

function total({ before, after, change }: Diff["params"], format: (value: number) => string) {
  if (!change) return `${format(after)}, unchanged`;
  return (
    <>
      {format(before)} → {format(after)}{" "}
      <b>
        ({change > 0 ? "+" : "−"}
        {format(Math.abs(change))})
      </b>
    </>
  );
}

function Differences({ of }: { of: Diff["run"] }) {
  return of.map(({ what, before, after }) => (
    <div key={what} className="mono muted">
      {what}: {text(before)} → {text(after)}
    </div>
  ));
}

function Section<Item>({
  title,
  colour,
  items,
  children,
}: {
  title: string;
  colour: string;
  items: Item[];
  children: (item: Item) => ReactNode;
}) {
  if (!items.length) return null;
  return (
    <section aria-label={title}>
      <h3>
        <i className="dot" style={{ background: colour }} />
        {title} · {items.length}
      </h3>
      <ul className="list">
        {items.map((item, index) => (
          <li key={index} className="break">
            {children(item)}
          </li>
        ))}
      </ul>
    </section>
  );
}

export function Changes({ diff, onPick }: { diff: Diff; onPick: (path: string) => void }) {
  const place = (path: string) => (
    <button className="link mono" onClick={() => onPick(path)}>
      {moduleName(path)}
    </button>
  );
  const aside = (words: string) => <span className="muted small"> {words}</span>;
  const block = ({ path, type, params }: Diff["added"][number]) => (
    <>
      {place(path)}
      {aside(params ? `${type}, ${count(params)}` : type)}
    </>
  );
  return (
    <>
      <h2>{diff.identical ? "No change in structure" : "Changes"}</h2>
      <Facts of={{ Parameters: total(diff.params, count), FLOPs: total(diff.flops, flops) }} />
      {diff.run.length > 0 && (
        <Group title="How it was run">
          <Differences of={diff.run} />
        </Group>
      )}
      <Section title="Added" colour="var(--good)" items={diff.added}>
        {block}
      </Section>
      <Section title="Removed" colour="var(--bad)" items={diff.removed}>
        {block}
      </Section>
      <Section title="Changed" colour="var(--warn)" items={diff.changed}>
        {({ path, type, changes }) => (
          <>
            {place(path)}
            {aside(type)}
            <Differences of={changes} />
          </>
        )}
      </Section>
      <Section title="Renamed" colour="var(--blue)" items={diff.renamed}>
        {({ path, before, count }) => (
          <>
            <code>{before} → </code>
            {place(path)}
            {count > 1 && aside(`and ${plural(count - 1, "block")} after it`)}
          </>
        )}
      </Section>
      <Section title="Functional ops" colour="var(--grey)" items={diff.ops}>
        {({ change, name, module, source, changes }) => (
          <>
            <Badge tone={TONES[change]}>{change}</Badge> <code>{name}</code> in {place(module)}
            <Differences of={changes} />
            <div className="mono muted">{source}</div>
          </>
        )}
      </Section>
      <Section title="Rewired" colour="var(--grey)" items={diff.rewired}>
        {({ change, source, target }) => (
          <>
            <Badge tone={TONES[change]}>{change}</Badge>{" "}
            <code>
              {source} → {target}
            </code>
          </>
        )}
      </Section>
    </>
  );
}

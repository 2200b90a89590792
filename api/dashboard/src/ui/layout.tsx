import { Fragment, type ReactNode } from "react";

export function Title({ children }: { children: string }) {
  return <title>{`${children} · torch-catalog`}</title>;
}

interface SectionProps {
  title: string;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, actions, children }: SectionProps) {
  return (
    <div className="page">
      <Title>{title}</Title>
      <header>
        <h1>{title}</h1>
        {actions}
      </header>
      {children}
    </div>
  );
}

interface CardProps extends Partial<SectionProps> {
  /** For tables, which run to the card's edges. */
  flush?: boolean;
  className?: string;
  /** For screen readers, where there is no title. */
  label?: string;
}

export function Card({
  title,
  label = title,
  actions,
  flush,
  className = "",
  children,
}: CardProps) {
  return (
    <section className={`card ${className}`} aria-label={label}>
      {title && (
        <header>
          <h2 className="grow clip">{title}</h2>
          {actions}
        </header>
      )}
      <div className={flush ? "flush" : "body"}>{children}</div>
    </section>
  );
}

/** Names and values. Those without a value are left out. */
export function Facts({ of }: { of: Record<string, ReactNode> }) {
  const known = Object.entries(of).filter(([, value]) => value || value === 0);
  return (
    <dl className="facts">
      {known.map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

export function Stats({ of }: { of: Record<string, ReactNode> }) {
  return (
    <div className="card">
      <dl className="stats">
        {Object.entries(of).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}

export function Group({ title, children }: Omit<SectionProps, "actions">) {
  return (
    <section className="stack tight" aria-label={title}>
      <h3>{title}</h3>
      {children}
    </section>
  );
}

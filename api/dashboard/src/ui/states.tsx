import type { UseQueryResult } from "@tanstack/react-query";
import {
  CircleAlert,
  CircleCheck,
  Inbox,
  Info,
  LoaderCircle,
  TriangleAlert,
  type LucideIcon,
} from "lucide-react";
import type { ReactNode } from "react";
import type { Tone } from "./values";

export function Loading({ children = "Loading…" }: { children?: ReactNode }) {
  return (
    <div className="state loading" role="status">
      <LoaderCircle className="spin" />
      {children}
    </div>
  );
}

interface EmptyProps {
  title: string;
  icon?: LucideIcon;
  action?: ReactNode;
  children?: ReactNode;
}

export function Empty({ title, icon: Icon = Inbox, action, children }: EmptyProps) {
  return (
    <div className="state">
      <Icon />
      <h2>{title}</h2>
      <p>{children}</p>
      {action}
    </div>
  );
}

const ICONS = { accent: Info, good: CircleCheck, warn: TriangleAlert, bad: CircleAlert };

export function ToneIcon({ tone }: { tone: Tone }) {
  const Icon = ICONS[tone];
  return <Icon />;
}

interface NoticeProps {
  tone: Tone;
  role?: "alert" | "note";
  children: ReactNode;
}

export function Notice({ tone, role = tone === "bad" ? "alert" : "note", children }: NoticeProps) {
  return (
    <div className={`notice ${tone}`} role={role}>
      <ToneIcon tone={tone} />
      <div className="grow">{children}</div>
    </div>
  );
}

/** A message, with what it has in backticks as code. */
export function Message({ children }: { children: string }) {
  return children
    .split(/`([^`]+)`/)
    .map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part));
}

export function Failure({ error, retry }: { error: unknown; retry?: () => void }) {
  if (!error) return null;
  const message = error instanceof Error ? error.message : String(error);
  return (
    <Notice tone="bad">
      <Message>{message}</Message>{" "}
      {retry && (
        <button type="button" className="link" onClick={() => retry()}>
          Try again
        </button>
      )}
    </Notice>
  );
}

interface LoadedProps<T> {
  query: Pick<
    UseQueryResult<T, unknown>,
    "data" | "error" | "isFetching" | "isFetchedAfterMount" | "isPlaceholderData"
  > & { refetch: () => unknown };
  children: (data: T) => ReactNode;
}

/**
 * Shows a query's data, or why there is none. Data is dimmed while it answers an earlier request,
 * is left from an earlier visit, or could not be refreshed.
 */
export function Loaded<T>({ query, children }: LoadedProps<T>) {
  const waiting = query.isPlaceholderData || (query.isFetching && !query.isFetchedAfterMount);
  const stale = query.data !== undefined && (waiting || Boolean(query.error));
  return (
    <>
      <Failure error={query.error} retry={query.refetch} />
      {stale && (
        <div className={waiting ? "stale waiting" : "stale"}>
          <span className="unseen">{waiting ? "Updating…" : "What follows is out of date."}</span>
        </div>
      )}
      {query.data !== undefined ? children(query.data) : !query.error && <Loading />}
    </>
  );
}

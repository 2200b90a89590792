import type { ReactNode } from "react";
import { Title } from "../ui/layout";
import { Notice } from "../ui/states";
import "./workbench.css";

interface WorkbenchProps {
  title: string;
  header: ReactNode;
  toolbar?: ReactNode;
  panel?: ReactNode;
  busy?: boolean;
  children: ReactNode;
}

/** A page that a graph fills, with a panel at its side. */
export function Workbench({ title, header, toolbar, panel, busy, children }: WorkbenchProps) {
  return (
    <div className="workbench">
      <Title>{title}</Title>
      <header>{header}</header>
      {toolbar && <div className="toolbar">{toolbar}</div>}
      <div className="stage" aria-busy={busy}>
        {children}
      </div>
      {panel && <aside aria-label="Details">{panel}</aside>}
    </div>
  );
}

/** Says what is not drawn. */
export function ViewNotes({ notes }: { notes: string[] }) {
  return notes.length > 0 && <Notice tone="accent">{notes.join(" ")}</Notice>;
}

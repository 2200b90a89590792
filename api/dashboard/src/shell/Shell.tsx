import { useMutation, useQuery } from "@tanstack/react-query";
import {
  Boxes,
  GitCompareArrows,
  History,
  KeyRound,
  LayoutDashboard,
  ListChecks,
  LogOut,
  Terminal,
  Upload,
  Webhook,
} from "lucide-react";
import { Link, NavLink, Outlet, useLocation } from "react-router";
import type { Schema } from "../api/client";
import { sessionQuery, signOut } from "../api/session";
import { Loaded } from "../ui/states";
import { Identity, useIdentity } from "./identity";
import "./shell.css";
import { SignIn } from "./SignIn";
import { ThemeButton } from "./theme";

type Can = Schema<"Abilities">;

const SECTIONS = [
  { to: "/", label: "Overview", Icon: LayoutDashboard },
  { to: "/models", label: "Models", Icon: Boxes },
  { to: "/compare", label: "Compare", Icon: GitCompareArrows },
  { to: "/cypher", label: "Cypher", Icon: Terminal },
  { to: "/submit", label: "Submit", Icon: Upload, shown: (can: Can) => can.submit },
  { to: "/jobs", label: "Jobs", Icon: ListChecks },
  { to: "/history", label: "Activity", Icon: History },
  {
    to: "/tokens",
    label: "Tokens",
    Icon: KeyRound,
    shown: (can: Can) => can.administer || can.own_tokens,
  },
  { to: "/webhooks", label: "Webhooks", Icon: Webhook, shown: (can: Can) => can.administer },
];

export function Shell() {
  const session = useQuery(sessionQuery);
  const { pathname } = useLocation();
  // While the API is down the page stays, and each of its parts says so.
  if (!session.data) return <Loaded query={session}>{() => null}</Loaded>;
  if (!session.data.identity) return <SignIn />;
  return (
    <Identity value={session.data.identity}>
      <div className="shell">
        <a className="button skip" href="#content">
          Skip to content
        </a>
        <Sidebar />
        {/* The key starts each page afresh, and at its top. */}
        <main key={pathname} id="content" tabIndex={-1}>
          <Outlet />
        </main>
      </div>
    </Identity>
  );
}

function Sidebar() {
  const { name, role, team, can } = useIdentity();
  const leaving = useMutation({
    mutationFn: signOut,
    onError: (error) => alert(`You are still signed in. ${error.message}`),
    meta: { refetch: false },
  });
  return (
    <nav className="sidebar" aria-label="Main">
      <Link className="brand" to="/">
        <img src="/favicon.svg" alt="" width={24} height={24} />
        <span className="label">torch-catalog</span>
      </Link>
      {SECTIONS.filter(({ shown }) => shown?.(can) ?? true).map(({ to, label, Icon }) => (
        <NavLink key={to} to={to} title={label}>
          <Icon />
          <span className="label">{label}</span>
        </NavLink>
      ))}
      <footer>
        <div className="label grow">
          <div className="strong clip">{name}</div>
          <div className="muted small clip">{team ? `${role} · ${team}` : `Role: ${role}`}</div>
        </div>
        <ThemeButton />
        <button
          className="quiet"
          title="Sign out"
          aria-label="Sign out"
          disabled={leaving.isPending}
          onClick={() => leaving.mutate()}
        >
          <LogOut />
        </button>
      </footer>
    </nav>
  );
}

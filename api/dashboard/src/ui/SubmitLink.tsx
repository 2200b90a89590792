import { Plus } from "lucide-react";
import { Link } from "react-router";
import { useCan } from "../shell/identity";

export function SubmitLink({ className = "" }) {
  return (
    useCan().submit && (
      <Link className={`button primary ${className}`} to="/submit">
        <Plus />
        Submit a model
      </Link>
    )
  );
}

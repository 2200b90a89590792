import { Plus } from "lucide-react";
import { Link } from "react-router";
import { useCanWrite } from "../shell/identity";

export function SubmitLink({ className = "" }) {
  return (
    useCanWrite() && (
      <Link className={`button primary ${className}`} to="/submit">
        <Plus />
        Submit a model
      </Link>
    )
  );
}
